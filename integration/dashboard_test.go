package integration

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/testing/browsertest"
	"github.com/swarm/swarm/internal/watch/status"
)

// cell is a script's expression for the text in a worker's row.
func cell(worker, column string) string {
	return fmt.Sprintf(`[...byId("workers").rows].find(row => row.dataset.worker == %q)?.querySelector(".%s b").textContent`, worker, column)
}

func TestPageFollowsAWorkersDeathAndReturn(t *testing.T) {
	page := browsertest.Start(t)
	r := startCoordinator(t, t.TempDir(), "--demo", "--steps", "100000", "--schedule", "even", "--min-workers", "2")
	page.Open(r.link)
	page.Wait(`byId("state").innerText == "waiting"`)

	const name = "<b>pi</b>"
	r.startWorker("steady")
	victim := r.startWorker(name)
	page.Wait(cell(name, "state") + `== "working" && ` + cell(name, "share") + `== "50%"`)

	victim.kill()
	page.Wait(cell(name, "state") + `== "gone" && ` + cell("steady", "share") + `== "100%"`)
	page.Wait(fmt.Sprintf(`byId("events").querySelector("[data-tone=warn]")?.textContent.includes(%q)`, name))

	r.startWorker(name)
	page.Wait(cell(name, "state") + `== "working" && ` + cell(name, "share") + `== "50%" && byId("workers").rows.length == 2`)

	start(t, "stop", "--http", r.link, "--token", r.token).succeeds()
	r.succeeds()
	last := fmt.Sprintf(`byId("state").innerText == "stopped" && byId("steps").innerText.replaceAll(",", "") == "step %d of 100000"`, readSummary(t, r.out).Steps)
	page.Wait(last)
	page.Open("file://" + filepath.Join(r.out, rundir.Report))
	page.Wait(last)
}

func TestPageShowsWhoAsksToJoinAsText(t *testing.T) {
	page := browsertest.Start(t)
	r := startCoordinator(t, t.TempDir(), "--demo", "--steps", "100000")
	page.Open(r.link)
	page.Wait(`byId("state").innerText == "waiting" && byId("door").hidden`)

	const name = `<img src=x onerror="document.title=1">`
	code := start(t, "worker", "--coordinator", r.address, "--name", name, "--state-dir", t.TempDir(), "--threads", "1").output.await(t, `with the code (\S+);`)[1]
	page.Wait(fmt.Sprintf(`!byId("door").hidden && byId("asking").textContent == %q && !document.querySelector("img")`, code+name+" at 127.0.0.1Approve"))

	// The page's key only reads.
	link, _ := url.Parse(r.link)
	reply, err := http.Post("http://"+link.Host+"/api/approve?code="+code+"&"+link.RawQuery, "", nil)
	if err != nil || reply.Body.Close() != nil || reply.StatusCode != http.StatusUnauthorized {
		t.Fatalf("an approval with the link's key gives %v (%v)", reply, err)
	}
	press(page, `byId("asking").querySelector("button")`, r.token)
	page.Wait(`byId("door").hidden && ` + cell(name, "state") + `== "working"`)
	press(page, `document.querySelector(".state button")`, "")
	page.Wait(cell(name, "state") + `== "gone" && byId("outcome").innerText.startsWith("Removed <img")`)
}

// press works a button with the keyboard. It answers the dialog that follows, if there is an answer.
func press(page *browsertest.Page, button string, answer ...string) {
	page.Wait(button + `.checkVisibility() && (` + button + `.focus(), true)`)
	page.Press(kb.Enter)
	if len(answer) > 0 {
		page.Wait(`byId("dialog").open`)
		page.Press(answer[0] + kb.Enter)
	}
}

func TestControlsOnThePageNeedTheToken(t *testing.T) {
	page := browsertest.Start(t)
	r := startCoordinator(t, t.TempDir(), openJob(t, "--steps", "1000000")...)
	r.startWorker("pi")
	page.Open(r.link)
	page.Wait(`byId("state").innerText == "training" && shown.step > 0`)

	_, viewKey, _ := strings.Cut(r.link, "key=")
	press(page, `byId("pause")`, viewKey)
	page.Wait(`byId("outcome").innerText.includes("not this run's join token")`)
	r.await("it to go on", func(s *status.Run) bool { return s.State == status.Training })

	press(page, `byId("pause")`, r.token)
	page.Wait(`byId("state").innerText == "paused" && ` + cell("pi", "state") + `== "idle"`)
	press(page, `byId("save")`)
	page.Wait(`byId("outcome").innerText.startsWith("Saved") && shown.checkpoint_step == shown.step`)
	press(page, `byId("resume")`)
	page.Wait(cell("pi", "state") + `== "working"`)
	press(page, `byId("stop")`, "")
	r.succeeds()
	page.Wait(`byId("state").innerText == "stopped" && !byId("stop").checkVisibility() && ` + cell("pi", "state") + `== "done"`)
}

func TestHiddenTabHasTheEndOnItsReturn(t *testing.T) {
	page := browsertest.Start(t)
	job := openJob(t, "--steps", "40")
	r := startCoordinator(t, t.TempDir(), job...)
	page.Open(r.link)
	page.Wait(`byId("state").innerText == "waiting"`)
	page.SetHidden(true)
	r.startWorker("pi").succeeds()
	r.succeeds()
	page.SetHidden(false)
	page.Wait(`byId("state").innerText == "finished" && byId("lost").hidden`)
	for _, text := range []string{filepath.Join(r.out, rundir.Model), filepath.Join(r.out, rundir.Report), "swarm generate --model " + filepath.Join(r.out, rundir.Best)} {
		page.Wait(fmt.Sprintf(`byId("result").innerText.includes(%q)`, text))
	}

	report := readFile(t, r.out, rundir.Report)
	startCoordinator(t, r.out, job...).succeeds()
	if !bytes.Equal(report, readFile(t, r.out, rundir.Report)) {
		t.Error("running the finished command again has changed its report")
	}
}

func TestHostileClassNamesAndWritingsStayText(t *testing.T) {
	page := browsertest.Start(t)
	const hostile = "</script><img src=x onerror=alert(1)>"
	table := "size,kind\n"
	for i := range 200 {
		table += fmt.Sprintf("%d.5,%s\n", i%2*100+i%17, []string{hostile, "plain"}[i%2])
	}
	s := local(t, "--data", tempFileWith(t, "things.csv", table), "--label", "kind", "--steps", "100")
	page.Open("file://" + filepath.Join(s.Out, rundir.Report))
	page.Wait(fmt.Sprintf(`byId("confusion").rows[1].innerText == %q && byId("measures").innerText.includes("100.0%%") && !document.images.length`, hostile+"\t10\t·\t100%"))

	s = local(t, openJob(t, "--data", tempFileWith(t, "page.txt", strings.Repeat(hostile+"\n", 200)), "--context", "64", "--steps", "150")...)
	page.Open("file://" + filepath.Join(s.Out, rundir.Report))
	page.Wait(`byId("writings").innerText.includes("<img src=x") && !document.images.length`)
}

func TestOldLinkSaysThatItIsOutOfDate(t *testing.T) {
	page := browsertest.Start(t)
	address := freeAddress(t)
	r := startCoordinator(t, t.TempDir(), "--demo", "--http", address)
	link := strings.Replace(r.link, "127.0.0.1", "pi1.test", 1) // By that name it needs its key.
	page.Open(link)
	page.Wait(`byId("state").innerText == "waiting"`)
	r.kill()
	startCoordinator(t, t.TempDir(), "--demo", "--http", address)
	const says = `document.body.innerText.includes("This link is out of date") && !document.body.innerText.includes("not answering")`
	page.Wait(says)
	page.Open(link)
	page.Wait(says)
}

func TestPauseAndEventsOutliveTheCoordinator(t *testing.T) {
	t.Parallel()
	out, job := t.TempDir(), openJob(t, "--steps", "1000000", "--listen", freeAddress(t))
	r := startCoordinator(t, out, job...)
	r.startWorker("pi")
	awaitStep(t, out, 5)
	for range 2 { // The second coordinator takes no step of its own.
		r.command("pause")
		r.command("checkpoint")
		eventually(t, "the pause to be saved", func() bool { return bytes.Contains(readFile(t, out, rundir.Events), []byte(`"paused": true`)) })
		step := r.await("a status", func(*status.Run) bool { return true }).Step
		r.kill()
		r = startCoordinator(t, out, job...)
		s := r.await("the worker", func(s *status.Run) bool { return row(s, "pi").State == status.Idle })
		if s.State != status.Paused || s.Step != step || !strings.HasPrefix(s.Events[0].Text, "pi joined") {
			t.Fatalf("it was paused at step %d, and is %s at %d with the events %+v", step, s.State, s.Step, s.Events)
		}
	}
	r.command("resume")
	awaitStep(t, out, stepsDone(out)+5)
}

func TestReportComparesRuns(t *testing.T) {
	page := browsertest.Start(t)
	dir := t.TempDir()
	folders := []string{filepath.Join(dir, "slow & steady"), filepath.Join(dir, "<img src=x>")}
	for i, lr := range []string{"0.001", "0.01"} {
		start(t, append([]string{"local"}, openJob(t, "--out", folders[i], "--lr", lr, "--steps", "60", "--eval-every", "20")...)...).succeeds()
	}
	out := filepath.Join(dir, "both.html")
	start(t, "report", folders[0], folders[1], "--out", out).succeeds()
	page.Open("file://" + out)
	page.Wait(`byId("settings").innerText.trim().replace(/\s+/g, " ") == "slow & steady <img src=x> lr 0.001 0.01" && !document.images.length && byId("caution").hidden`)
	page.Wait(fmt.Sprintf(`byId("results").innerText.includes("%.3f at step 60")`, *readSummary(t, folders[1]).BestEvalLoss))
	page.Screenshot("comparison")
	for i, axis := range []string{"seconds", "step", "samples"} {
		page.Wait(fmt.Sprintf(`(byId("axes").children[%d].click(), axis == %q && document.querySelector("canvas").stops.across.length == 4)`, i, axis))
	}

	for want, args := range map[string][]string{
		"job.json":       {dir},
		"own files":      {folders[0], "--out", filepath.Join(folders[0], rundir.Report)},
		"cannot write /": {folders[0], "--out", filepath.Join(dir, "missing", "page.html")},
	} {
		start(t, append([]string{"report"}, args...)...).fails(want)
	}
}

func TestControlAndTelemetry(t *testing.T) {
	out, job := t.TempDir(), []string{"--demo", "--steps", "100000", "--eval-samples", "8"}
	r := startCoordinator(t, out, job...)
	swarm := func(args ...string) string {
		t.Helper()
		return start(t, append(args, "--http", r.link, "--token-file", filepath.Join(out, rundir.JoinToken))...).succeeds()
	}
	line := func(kind string) string {
		t.Helper()
		_, rest, _ := strings.Cut(swarm("status", "--lines"), kind+" ")
		rest, _, _ = strings.Cut(rest, "\n")
		return rest
	}
	hit := func() bool { return strings.Trim(strings.Fields(line("HITS"))[2], "0") != "" }
	r.startWorker("pi")
	watcher := start(t, "status", "--watch", "--http", r.link)
	awaitStep(t, out, 3)

	swarm("pause")
	step := r.await("the pause", func(s *status.Run) bool { return s.State == status.Paused }).Step
	if !hit() || hit() {
		t.Error("HITS should show the steps so far, and then nothing")
	}
	if got, want := swarm("checkpoint"), fmt.Sprintf("Saved step %d ", step); !strings.Contains(got, want) {
		t.Errorf("checkpoint said %q, want %q", got, want)
	}
	swarm("resume")
	awaitStep(t, out, int(step)+2)
	swarm("pause")
	if !hit() {
		t.Error("HITS is empty after more steps")
	}
	heat := line("EMAP")
	swarm("stop")
	r.succeeds()
	if shown := watcher.succeeds(); !strings.Contains(shown, "The run was stopped") {
		t.Errorf("the watcher ended with %q", shown[max(0, len(shown)-800):])
	}

	r = startCoordinator(t, out, job...)
	if reloaded := line("EMAP"); reloaded != heat || heat == "" {
		t.Errorf("EMAP was %q, and after resuming is %q", heat, reloaded)
	}
}

// BenchmarkWatching reports by how much a watcher lengthens steps, with the
// standard error. A machine's speed drifts, so it pairs watched and
// unwatched seconds of one run.
func BenchmarkWatching(b *testing.B) {
	b.Run("elsewhere", func(b *testing.B) { // what the coordinator does for a page and for Prometheus
		watchingCost(b, func(r *run) func() {
			for _, path := range []string{"/api/status", "/metrics"} {
				resp, err := http.Get(strings.Replace(r.link, "/?", path+"?", 1))
				if err != nil || resp.StatusCode != http.StatusOK {
					b.Fatal(resp, err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
			return func() {}
		})
	})
	b.Run("browser", func(b *testing.B) { // and Chromium too, on the cores that train
		page := browsertest.Start(b)
		hide := func(hidden bool) {
			browsertest.Eval[bool](page, fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %v, configurable: true});
				document.dispatchEvent(new Event("visibilitychange"))`, hidden))
		}
		opened := false
		watchingCost(b, func(r *run) func() {
			if !opened {
				page.Open(r.link)
				opened = true
			}
			hide(false)
			return func() { hide(true) }
		})
	})
}

func watchingCost(b *testing.B, watch func(*run) (stop func())) {
	r := startCoordinator(b, b.TempDir(), "--demo", "--steps", "1000000", "--min-workers", "2")
	r.startWorker("a")
	r.startWorker("b")
	watch(r)()
	awaitStep(b, r.out, 30)

	type span struct{ from, to int } // steps
	second := func(watched bool) (s span) {
		s.from = stepsDone(r.out)
		end := time.After(time.Second)
		if watched {
			stop := watch(r)
			time.Sleep(900 * time.Millisecond) // short of the stream's next event
			stop()
		}
		<-end
		s.to = stepsDone(r.out)
		return s
	}
	var watched, unwatched []span
	order := rand.New(rand.NewPCG(1, 1)) // strict turns would keep step with heartbeats and gossip
	for b.Loop() {
		for range 24 {
			first := order.IntN(2) == 0
			spans := map[bool]span{first: second(first), !first: second(!first)}
			watched, unwatched = append(watched, spans[true]), append(unwatched, spans[false])
		}
	}
	r.kill()

	lines := readMetrics(b, r.out)
	pace := func(s span) (seconds float64) {
		for _, line := range lines[s.from:s.to] {
			seconds += line.Seconds
		}
		return seconds / float64(s.to-s.from)
	}
	var sum, squares float64
	for i := range watched {
		cost := 100 * math.Log(pace(watched[i])/pace(unwatched[i]))
		sum, squares = sum+cost, squares+cost*cost
	}
	n := float64(len(watched))
	b.ReportMetric(sum/n, "%slower")
	b.ReportMetric(math.Sqrt((squares-sum*sum/n)/(n-1)/n), "%error")
	b.ReportMetric(0, "ns/op")
}
