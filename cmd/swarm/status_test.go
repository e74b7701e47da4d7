package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

// obedientRun is a run whose last command becomes its reason, and which stop ends.
type obedientRun struct{ atomic.Pointer[status.Run] }

func (o *obedientRun) Status() *status.Run { return o.Load() }

func (o *obedientRun) Control(_ context.Context, c status.Command) error {
	run := *o.Load()
	if run.Reason = string(c); c == status.Stop {
		run.State = status.Stopped
	}
	o.Store(&run)
	return nil
}

func TestStatusAndControl(t *testing.T) {
	run := new(obedientRun)
	run.Store(&status.Run{State: status.Training, Step: 7, Workers: []status.Worker{{Name: "pi", Hardware: status.Hardware{Cores: 4}}}})
	server := httptest.NewServer(dashboard.Handler(run, dashboard.Options{Token: "secret", ViewKey: "view"}))
	defer server.Close()
	t.Setenv("SWARM_HTTP", server.Listener.Addr().String())

	for _, c := range []struct {
		args, want string
		exit       int
	}{
		{"status", "--token-file", exitFailure},
		{"status --token secret", "WORKER", 0},
		{"status --lines --token secret", "HWINFO 4 ", 0},
		{"status --lines --json", "choose one", exitUsage},
		{"status --http ftp://pi", "HOST:PORT", exitUsage},
		{"pause", "needs --token", exitUsage},
		{"pause --token wrong", "refused", exitFailure},
		{"pause --token secret", "Paused at step 7", 0},
		{"status --token secret", "training: pause", 0},
		{"resume --token secret", "Resumed", 0},
		{"checkpoint --token secret", "Saved", 0},
		{"status --token secret", "training: checkpoint", 0},
		{"stop --token secret", "Stopping", 0},
		{"status --watch --token secret", "stopped at step 7", 0},
	} {
		if out, errOut, exit := commandLine(t, strings.Fields(c.args)...); exit != c.exit || !strings.Contains(out+errOut, c.want) {
			t.Errorf("swarm %s: status %d and %q, want %d and %q", c.args, exit, out+errOut, c.exit, c.want)
		}
	}

	resp, err := http.Get(server.URL + "/api/status?key=view")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	served, _ := io.ReadAll(resp.Body)
	if printed, _, _ := commandLine(t, "status", "--json", "--http", server.URL+"/?key=view"); printed != string(served) {
		t.Errorf("--json gave\n%sand /api/status\n%s", printed, served)
	}

	server.Close()
	if _, errOut, exit := commandLine(t, "status", "--watch"); exit != exitFailure || !strings.Contains(errOut, "no answer") {
		t.Errorf("watching nothing: status %d and %q", exit, errOut)
	}
}
