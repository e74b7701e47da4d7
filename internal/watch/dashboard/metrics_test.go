package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/swarm/swarm/internal/watch/status"
)

func scrapeText(t *testing.T, run *status.Run) string {
	t.Helper()
	w := httptest.NewRecorder()
	metricsHandler(newFakeRun(run)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text := w.Body.String()
	if problems, err := promlint.New(w.Body).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "swarm_") && !strings.HasPrefix(line, "# ") {
			t.Errorf("stray line %q", line)
		}
	}
	return text
}

func TestMetrics(t *testing.T) {
	run := madeUpRun(2, 100)
	run.Workers[1].State = status.Gone
	text := scrapeText(t, run)
	for _, line := range []string{
		`swarm_steps_total 75`, `swarm_loss 1.8125`, `swarm_run_state{state="training"} 1`, `swarm_run_limit{kind="compute"} 1`,
		`swarm_link_bytes_total{direction="up"} 2.6e+08`, `swarm_incidents_total{kind="stale_gradient"} 2`, `swarm_workers{state="gone"} 1`,
		`swarm_worker_up{worker="pi-1"} 0`, `swarm_worker_link_bytes_per_second{direction="down",worker="pi-0"} 5e+06`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if strings.Contains(text, `celsius{worker="pi-1"}`) {
		t.Error("a worker that is gone still has a temperature")
	}
	if strings.Contains(scrapeText(t, &status.Run{State: status.Waiting}), "swarm_loss") {
		t.Error("there is a loss before the first step")
	}
}

func TestMetricsKeepNamesAsText(t *testing.T) {
	if text := scrapeText(t, hostileRun()); strings.Count(text, "\nswarm_worker_up{") != 2 || strings.Contains(text, "\x1b") {
		t.Error(text)
	}
}
