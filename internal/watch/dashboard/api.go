package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/watch/status"
)

// A watcher is sent the status, or a sign of life, every streamInterval. A large
// fleet's status goes less often, so that it averages under streamBytes in each.
const (
	streamInterval = time.Second
	streamBytes    = 512 << 10
)

// document is a run as /api/status gives it.
type document struct {
	*status.Run
	Limit   status.Limit   `json:"limit"`
	Answers status.Answers `json:"answers"`
}

func newDocument(run *status.Run) document { return document{run, run.Limit(), run.Answers()} }

// Encode returns the JSON of /api/status: the run, what limits it, and how it is doing.
func Encode(run *status.Run) ([]byte, error) { return json.Marshal(newDocument(run)) }

type api struct {
	src      Source
	watchers chan struct{} // a slot per open stream

	mu        sync.Mutex
	run       *status.Run // the last one encoded, and
	encoded   []byte      // its JSON, which readers share
	telemetry status.Telemetry
}

// current returns the status and its JSON.
func (a *api) current() (*status.Run, []byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if run := a.src.Status(); run != a.run {
		encoded, err := Encode(run)
		if err != nil {
			return nil, nil, err
		}
		a.run, a.encoded = run, encoded
	}
	return a.run, a.encoded, nil
}

func (a *api) status(w http.ResponseWriter, _ *http.Request) {
	_, encoded, err := a.current()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, "%s\n", encoded)
}

// stream sends the status as server-sent events, and once more as the server
// ends, so that watchers see how the run did. With ?only=end it sends just that last one.
func (a *api) stream(w http.ResponseWriter, r *http.Request) {
	select {
	case a.watchers <- struct{}{}:
		defer func() { <-a.watchers }()
	default:
		http.Error(w, fmt.Sprintf("%d others are watching this run, which is the limit", maxWatchers), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	conn := http.NewResponseController(w)
	tick := time.NewTicker(streamInterval)
	defer tick.Stop()

	var sent *status.Run
	onlyEnd := r.URL.Query().Get("only") == "end"
	for owed := 0; ; owed = max(owed-streamBytes, 0) {
		last := r.Context().Err() != nil || r.Method == http.MethodHead
		_ = conn.SetWriteDeadline(time.Now().Add(ioTimeout)) // without it, the server's own deadline holds
		if a.src.Status() == sent || (owed > 0 || onlyEnd) && !last {
			fmt.Fprint(w, "event: same\ndata:\n\n")
		} else {
			run, encoded, err := a.current()
			if err != nil {
				return
			}
			fmt.Fprintf(w, "data: %s\n\n", encoded)
			sent, owed = run, len(encoded)
		}
		if conn.Flush() != nil || last {
			return
		}
		select {
		case <-tick.C:
		case <-r.Context().Done():
		}
	}
}

func (a *api) lines(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	lines := a.telemetry.Lines(a.src.Status())
	a.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprint(w, lines)
}

// health needs no key, so it tells nothing but whether the run has failed.
func (a *api) health(w http.ResponseWriter, _ *http.Request) {
	if a.src.Status().State == status.Failed {
		http.Error(w, "failed", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "ok\n")
}

// control answers with the status once the coordinator has taken the command.
func (a *api) control(command status.Command) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// The server's end must not cancel the stop that causes it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), controlTimeout)
		defer cancel()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(controlTimeout + ioTimeout))
		if err := a.src.Control(ctx, command); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		a.status(w, r)
	}
}
