package dashboard

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
)

func client(t *testing.T, address, token string) *Client {
	t.Helper()
	c, err := NewClient(address, token)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestClientAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"pi": "http://pi:7101", ":80": "http://127.0.0.1:80", "[::1]:80": "http://[::1]:80", "::1": "http://[::1]:7101",
		"https://lab.example/swarm/?key=k": "https://lab.example/swarm/",
	} {
		if got := client(t, address, "").base.String(); got != want {
			t.Errorf("%q means %q, want %q", address, got, want)
		}
	}
	for _, address := range []string{"", "ftp://pi", "pi:port"} {
		if _, err := NewClient(address, ""); err == nil {
			t.Errorf("%q was accepted", address)
		}
	}
}

func TestClientReadsAndControls(t *testing.T) {
	src := newFakeRun(madeUpRun(3, 100))
	address, stop := serve(t, src, "127.0.0.1:0", false)
	ctx := t.Context()

	viewer := client(t, "http://"+address+"/?key="+ViewKey(testToken), "")
	if run, err := viewer.Status(ctx); err != nil || !reflect.DeepEqual(run, src.Status()) {
		t.Errorf("the status did not survive the trip: %v", err)
	}
	if _, err := viewer.Control(ctx, status.Stop); !errors.Is(err, ErrRefused) {
		t.Errorf("stopping with the view key: %v", err)
	}

	owner := client(t, address, testToken)
	if run, err := owner.Control(ctx, status.Pause); err != nil || run.State != status.Paused {
		t.Errorf("pausing: %v", err)
	}
	if _, err := owner.Control(ctx, status.Checkpoint); err == nil || !strings.Contains(err.Error(), "the disk is full") {
		t.Errorf("a failed checkpoint gave %v", err)
	}
	for _, hits := range []string{"ff", "00"} {
		if lines, err := owner.Lines(ctx); err != nil || !strings.HasSuffix(lines, "HITS 36 16 "+strings.Repeat(hits, 72)+"\n") {
			t.Errorf("lines are %q (%v), want hits of %s", lines, err, hits)
		}
	}
	stop()
	if _, err := owner.Status(ctx); !errors.Is(err, ErrUnreachable) {
		t.Errorf("after the end: %v", err)
	}
}

func TestWatcherSeesTheEnd(t *testing.T) {
	for _, loopback := range []bool{true, false} { // plain and compressed
		src := newFakeRun(madeUpRun(3, 100))
		address, stop := serve(t, src, "127.0.0.1:0", loopback)
		var states []status.State
		err := client(t, address, testToken).Watch(t.Context(), func(run *status.Run) error {
			states = append(states, run.State)
			src.become(status.Finished)
			stop()
			return nil
		})
		if want := []status.State{status.Training, status.Finished}; err != nil || !slices.Equal(states, want) {
			t.Errorf("saw %v (%v), want %v", states, err, want)
		}
	}
}

func TestWatchersLeaveRoomForControl(t *testing.T) {
	address, _ := serve(t, newFakeRun(madeUpRun(1, 4)), "127.0.0.1:0", true)
	c := client(t, address, testToken)
	for range maxWatchers {
		body, err := c.open(t.Context(), http.MethodGet, "stream")
		if err != nil {
			t.Fatal(err)
		}
		defer body.Close()
	}
	if err := c.Watch(t.Context(), func(*status.Run) error { return errors.New("admitted") }); !strings.Contains(err.Error(), "the limit") {
		t.Errorf("one watcher too many: %v", err)
	}
	if _, err := c.Control(t.Context(), status.Pause); err != nil {
		t.Error(err)
	}
}
