package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
)

const codePattern = `with the code (\d{4}-\d{4}(?:-\d{6})?);`

// endlessJob is a run of a built-in model that never ends.
var endlessJob = []string{"--demo", "--layers", "1", "--width", "16", "--context", "16", "--steps", "1000000", "--global-batch", "8"}

func TestWorkerWithNoArgumentsTrainsAfterOneApproval(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	host, pi, stranger := l.machine("host"), l.machine("raspberrypi"), l.machine("raspberrypi")
	job := append([]string{"--identity", filepath.Join(host.home, "identity")}, endlessJob...)
	r := host.coordinate(job...)
	worker, unapproved := pi.swarm("worker"), stranger.swarm("worker")
	code, otherCode := worker.output.await(t, codePattern)[1], unapproved.output.await(t, codePattern)[1]

	r.output.await(t, `"raspberrypi" at `+pi.ip+` asks to join, with the code `+code)
	host.await("both requests", func(s *status.Run) bool { return len(s.Asking) == 2 })
	if list := host.control("approve").succeeds(); !strings.Contains(list, code+"  "+pi.ip) || !strings.Contains(list, otherCode) {
		t.Fatalf("the list is\n%s", list)
	}
	host.control("approve", code).succeeds()
	host.awaitSamples("raspberrypi")

	// The same run and then another, each time with both sides restarted.
	for _, out := range []string{host.out, t.TempDir()} {
		worker.kill()
		r.kill()
		host.out = out
		r, worker = host.coordinate(job...), pi.swarm("worker")
		if s := host.awaitSamples("raspberrypi"); len(s.Workers) != 1 || strings.Contains(worker.output.String(), "with the code") {
			t.Fatalf("the workers are %+v, and the approved one says\n%s", s.Workers, &worker.output)
		}
	}

	host.control("approve", "--remove", "raspberrypi").succeeds()
	if worker.exitCode() != 1 || !strings.Contains(worker.output.String(), "removed") {
		t.Errorf("a worker that is removed says\n%s", &worker.output)
	}
	pi.swarm("worker").output.await(t, codePattern)
	if s := host.await("it to go", func(s *status.Run) bool { return s.Count(status.Gone) == 1 }); len(s.Workers) != 1 {
		t.Errorf("the workers are %+v", s.Workers)
	}

	// The stranger has asked throughout, and been told neither the job nor anything to keep.
	keyring := string(readFile(t, stranger.home, ".config", "swarm", "worker.json"))
	if said := unapproved.output.String(); strings.Contains(said, "joined") || strings.Contains(said, "llama") || !strings.Contains(keyring, `"coordinators": null`) {
		t.Errorf("the stranger keeps %s and says\n%s", keyring, said)
	}
}

func TestAnotherCoordinatorCannotCaptureAWorker(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	owner, rival, pi := l.machine("owner"), l.machine("rival"), l.machine("pi")
	first := owner.coordinate(endlessJob...)
	rival.coordinate(endlessJob...)
	worker := pi.swarm("worker")

	rivalFails := func() {
		t.Helper()
		request := rival.await("a request with hidden digits", func(s *status.Run) bool { return len(s.Asking) == 1 && s.Asking[0].MoreDigits }).Asking[0]
		shown := worker.output.await(t, request.Code+`-(\d{6})`)[1]
		guess := map[bool]string{true: "000001", false: "000000"}[shown == "000000"]
		for _, code := range []string{request.Code, request.Code + "-" + guess} {
			if p := rival.control("approve", code); p.exitCode() != 1 || !strings.Contains(p.output.String(), "six digits") {
				t.Fatalf("the rival's approval of %s gives\n%s", code, &p.output)
			}
		}
	}
	rivalFails()
	owner.control("approve", worker.output.await(t, `at `+owner.ip+`:7100 to join, with the code (\d{4}-\d{4}-\d{6})`)[1]).succeeds()
	owner.awaitSamples("pi")

	// The rival is now the only one on the network, but the worker remembers its own.
	rival.await("the old request to go", func(s *status.Run) bool { return len(s.Asking) == 0 })
	first.kill()
	rivalFails()
	if s := rival.status(); len(s.Workers) > 0 {
		t.Errorf("the rival has %+v", s.Workers)
	}
}

func TestWorkerThatIsGivenAKeyAsksOnlyThatCoordinator(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	owner, rival, pi := l.machine("owner"), l.machine("rival"), l.machine("pi")
	other := rival.coordinate(endlessJob...)
	key := owner.coordinate(endlessJob...).output.await(t, `--coordinator-key, is (\w+)\.`)[1]

	misled := pi.swarm("worker", "--coordinator", rival.ip, "--coordinator-key", key, "--give-up-after", "1ms")
	if misled.exitCode() != 1 || !strings.Contains(misled.output.String(), "does not have the key") {
		t.Errorf("at the rival's address, the worker says\n%s", &misled.output)
	}
	code := pi.swarm("worker", "--coordinator-key", key).output.await(t, `with the code (\d{4}-\d{4});`)[1]
	owner.control("approve", strings.ReplaceAll(code, "-", "")).succeeds()
	owner.awaitSamples("pi")
	if said := other.output.String(); strings.Contains(said, `"pi" at`) {
		t.Errorf("the rival says\n%s", said)
	}
}
