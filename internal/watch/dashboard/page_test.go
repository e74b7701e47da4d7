package dashboard

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/swarm/swarm/internal/testing/browsertest"
	"github.com/swarm/swarm/internal/watch/status"
)

func openReport(tb testing.TB, page *browsertest.Page, run *status.Run) {
	tb.Helper()
	var html bytes.Buffer
	if err := WriteReport(&html, run); err != nil {
		tb.Fatal(err)
	}
	path := filepath.Join(tb.TempDir(), "report.html")
	if err := os.WriteFile(path, html.Bytes(), 0o600); err != nil {
		tb.Fatal(err)
	}
	page.Open("file://" + filepath.ToSlash(path))
}

func expect(t *testing.T, page *browsertest.Page, expression, want string) {
	t.Helper()
	if got := browsertest.Eval[string](page, "String("+expression+")"); !strings.Contains(got, want) {
		t.Errorf("%s is %q, want %q in it", expression, got, want)
	}
}

// paints is true if a canvas has pixels in one of the theme's colours.
func paints(canvas, color string) string {
	return fmt.Sprintf(`(c => {
		const [r, g, b] = getComputedStyle(c).getPropertyValue("--%s").match(/\w\w/g).map(h => parseInt(h, 16));
		return c.getContext("2d").getImageData(0, 0, c.width, c.height).data.some((v, i, d) => i %% 4 == 0 && v == r && d[i+1] == g && d[i+2] == b);
	})(byId(%q))`, color, canvas)
}

func TestReportInBrowser(t *testing.T) {
	page := browsertest.Start(t)
	run := madeUpRun(5, 1000)
	run.Workers[2].Throttled, run.Workers[2].Celsius = true, 84
	run.Workers[4].State, run.Workers[4].Reason = status.Standby, "its smallest lease would outlast the round"
	openReport(t, page, run)
	for id, want := range map[string]string{
		"percent": "75%", "end": "In about 2 min", "learning": "was 5.55 before training", "fleet": "3.1 times as quick as the fastest, pi-0, would be alone. pi-4 stands by",
		"writings": "ROMEO:\nWhat light", "measures": "Held-out bleu", "confusion": "cat\t90\t10\t·\t90%\ndog\t5\t45\t·\t90%\nfox\t·\t·\t·\t–",
		"loss": "1.813", "speed": "212", "bytes-saved": "19.5 GB", "bytes-saved-note": "40× fewer",
		"limit-text": run.Limit().Text, "census": "4 working · 1 standby", "workers": "outlast the round", "events": "fell silent",
	} {
		expect(t, page, fmt.Sprintf("byId(%q).innerText", id), want)
	}
	expect(t, page, `["model.layers.12.mlp.up_proj.weight", "conv.0.bias", "linear.0.bias", "3.weight", "model.norm.weight"].map(tensorGroup)`,
		"layer 12,conv 0,linear 0,layer 3,norm")
	expect(t, page, `byId("rounds").describe(300, 30)`, "pi-1,step 747, 16 samples,download 20 ms")
	expect(t, page, `byId("heat").describe(1, 1)`, "model.layers.0.part0.weight,slice 1 of 16")
	expect(t, page, `(document.querySelectorAll("th button")[4].click(), byId("workers").firstChild.innerText.replace(/\s+/g, " "))`, "8 × 2 codec lowbit 33% 20%")
	expect(t, page, `(document.querySelectorAll("th button")[8].click(), byId("workers").lastChild.dataset.worker)`, "pi-2")

	for _, screen := range []struct {
		name  string
		width int64
		dark  bool
	}{{"wide-light", 1400, false}, {"wide-dark", 1400, true}, {"tablet", 920, false}, {"phone-light", 360, false}, {"phone-dark", 360, true}} {
		page.Screen(screen.width, 900, screen.dark)
		expect(t, page, `document.documentElement.dataset.theme == "dark"`, fmt.Sprint(screen.dark))
		expect(t, page, `document.documentElement.scrollWidth <= innerWidth`, "true")
		for _, drawn := range [][2]string{{"loss-chart", "accent"}, {"loss-chart", "held"}, {"speed-chart", "upload"}, {"rounds", "download"}, {"rounds", "optimizer"}} {
			expect(t, page, paints(drawn[0], drawn[1]), "true")
		}
		page.Screenshot(screen.name)
	}

	openReport(t, page, hostileRun())
	expect(t, page, `byId("workers").firstChild.textContent`, `</script><img src=x onerror="throw 1">`)
	for _, id := range []string{"asking", "paths", "writings", "measures", "confusion"} {
		expect(t, page, fmt.Sprintf("byId(%q).textContent", id), `</script><img src=x`)
	}
	expect(t, page, `document.images.length`, "0")
	expect(t, page, `document.documentElement.scrollWidth <= innerWidth`, "true")

	page.Screen(1400, 900, false)
	openReport(t, page, &status.Run{State: status.Waiting, Reason: "0 of 2 workers are ready", Model: "mlp", Schedule: "even", Compress: "none"})
	expect(t, page, `byId("end").innerText`, "0 of 2 workers are ready")
	expect(t, page, `/NaN|undefined|null/.test(document.body.innerText)`, "false")
	page.Screenshot("waiting")

	large := madeUpRun(1000, 100_000)
	large.Workers[150].State = status.Silent
	openReport(t, page, large)
	expect(t, page, `[byId("workers").rows.length, byId("workers").firstChild.dataset.worker]`, "100,pi-150")
	expect(t, page, `byId("census").innerText`, "999 working · 1 silent")
	expect(t, page, `byId("rounds").clientHeight < 400`, "true")
	page.Screenshot("large")
	expect(t, page, `(byId("all-workers").click(), [byId("workers").rows.length, byId("all-workers").hidden])`, "1000,true")
}

func TestKeyboardLongNamesAndPrint(t *testing.T) {
	page := browsertest.Start(t)
	run := madeUpRun(30, 1000)
	run.Workers[0].Name = strings.Repeat("the-machine-under-the-stairs-", 2) + "no-7"
	page.Screen(1400, 900, true)
	openReport(t, page, run)
	expect(t, page, `[...document.querySelectorAll("td b")].every(b => b.scrollWidth <= b.clientWidth)`, "true")

	var reached []string
	for range 25 {
		page.Press(kb.Tab)
		if id := browsertest.Eval[string](page, `document.activeElement.matches("canvas") && !byId("tip").hidden ? document.activeElement.id || "measure" : ""`); id != "" {
			reached = append(reached, id)
		}
		if len(reached) == 1 && browsertest.Eval[bool](page, `document.activeElement.id == "loss-chart"`) {
			expect(t, page, `byId("tip").innerText`, ", the best")
			page.Press(kb.Home + kb.ArrowRight)
			expect(t, page, `byId("tip").innerText`, "step 50 · 27 s")
		}
		if slices.Contains(reached, "heat") {
			break
		}
	}
	if got := strings.Join(reached, " "); got != "loss-chart measure rounds speed-chart heat" {
		t.Errorf("the Tab key reads these charts: %s", got)
	}

	browsertest.Eval[bool](page, `(addEventListener("beforeprint", () => window.printedIn = document.documentElement.dataset.theme), true)`)
	if pages := bytes.Count(page.Print("report"), []byte("/Type /Page\n")); pages < 3 || pages > 8 {
		t.Errorf("it prints on %d pages", pages)
	}
	expect(t, page, `[printedIn, document.documentElement.dataset.theme]`, "light,dark")
}

func TestPageDerivesTheControlKey(t *testing.T) {
	page := browsertest.Start(t)
	openReport(t, page, madeUpRun(1, 4))
	for _, length := range []int{1, 55, 56, 64, 65, 87, 119, 120} {
		token := strings.Repeat("swarm1_abc", 12)[:length]
		expect(t, page, fmt.Sprintf("controlKey(%q)", token), controlKey(token))
	}
}

func TestPageFollowsARestart(t *testing.T) {
	page := browsertest.Start(t)
	src := newFakeRun(madeUpRun(3, 100))
	address, stop := serve(t, src, "127.0.0.1:0", false)
	page.Open("http://" + address + "/?key=" + ViewKey(testToken))
	page.Wait(`byId("state").innerText == "training"`)

	stop()
	page.Wait(`byId("state").innerText == "no contact" && !byId("lost").hidden`)
	src.Store(madeUpRun(2, 200))
	_, stop = serve(t, src, address, false)
	page.Wait(`byId("steps").innerText == "step 150 of 200" && byId("lost").hidden && byId("workers").rows.length == 2`)

	src.become(status.Finished)
	stop()
	page.Wait(`byId("state").innerText == "finished" && byId("lost").hidden`)
}

func TestOtherOriginsInBrowser(t *testing.T) {
	page := browsertest.Start(t)
	src := newFakeRun(madeUpRun(1, 4))
	address, _ := serve(t, src, "127.0.0.1:0", true)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") }))
	defer other.Close()

	page.Open(other.URL)
	for _, request := range []string{`"http://%s/api/status"`, `"http://%s/api/pause", {method: "POST", headers: {Authorization: "Bearer ` + testToken + `"}}`} {
		if browsertest.Eval[bool](page, fmt.Sprintf("fetch("+request+").then(() => true, () => false)", address)) {
			t.Errorf("another origin could fetch %s", request)
		}
	}
	if src.Status().State != status.Training {
		t.Error("another origin paused the run")
	}
	page.Open("http://" + strings.Replace(address, "127.0.0.1", "rebound.test", 1) + "/api/status")
	expect(t, page, "document.body.innerText", "needs a key")
}

// BenchmarkLargeRun times one update at step 75,000 of 100,000, at both ends.
func BenchmarkLargeRun(b *testing.B) {
	for _, workers := range []int{200, 1000} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) { benchmarkUpdate(b, madeUpRun(workers, 100_000)) })
	}
}

func benchmarkUpdate(b *testing.B, run *status.Run) {
	b.Run("encode", func(b *testing.B) {
		var encoded []byte
		for b.Loop() {
			encoded, _ = Encode(run)
		}
		b.ReportMetric(float64(len(encoded)), "bytes")
	})
	b.Run("metrics", func(b *testing.B) {
		handler := metricsHandler(newFakeRun(run))
		for b.Loop() {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil))
		}
	})
	b.Run("page", func(b *testing.B) {
		page := browsertest.Start(b)
		openReport(b, page, run)
		for b.Loop() {
			browsertest.Eval[bool](page, `{
				const run = JSON.parse(byId("saved").textContent);
				for (const w of run.workers) for (const key of ["share", "samples", "samples_per_second", "celsius"]) w[key] *= Math.random();
				show(run);
				new Promise(done => requestAnimationFrame(() => setTimeout(done, 0, true)));
			}`)
		}
	})
}
