// Package dashboard is a run's HTTP face: the live page and its saved report,
// status, control, metrics, and the client that the command line uses.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"golang.org/x/net/netutil"

	"github.com/swarm/swarm/internal/watch/status"
)

// Source is the run that is shown and controlled.
type Source interface {
	// Status is cheap and never nil. What it returns is never changed.
	Status() *status.Run
	Control(context.Context, status.Command) error
}

// Options say who may do what. An empty key admits nobody.
type Options struct {
	Token    string // the join token: reads and controls
	ViewKey  string // only reads; see [ViewKey]
	Loopback bool   // the listener is on loopback, where reading needs no key

	Doorkeeper Doorkeeper // It is nil for a coordinator that takes no requests to join.
}

// Limits on what clients can hold.
const (
	maxConnections = 256
	maxWatchers    = 64 // streams; the other connections stay free for control
	maxHeaderBytes = 32 << 10
	ioTimeout      = 30 * time.Second // to read a request, or to write one reply or event
	controlTimeout = 10 * time.Minute // a large checkpoint on an SD card
	closeTimeout   = 2 * time.Second  // for the last replies when the server ends
)

// Handler serves the run.
func Handler(src Source, o Options) http.Handler {
	a := &api{src: src, watchers: make(chan struct{}, maxWatchers)}
	g := newGate(o)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", g.reading(http.HandlerFunc(servePage)))
	mux.Handle("GET /api/status", g.reading(http.HandlerFunc(a.status)))
	mux.Handle("GET /api/stream", g.reading(http.HandlerFunc(a.stream)))
	mux.Handle("GET /api/lines", g.reading(http.HandlerFunc(a.lines)))
	mux.Handle("GET /metrics", g.reading(metricsHandler(src)))
	mux.HandleFunc("GET /healthz", a.health)
	for _, command := range []status.Command{status.Pause, status.Resume, status.Checkpoint, status.Stop} {
		mux.Handle("POST /api/"+string(command), g.controlling(a.control(command)))
	}
	d := door{o.Doorkeeper}
	mux.Handle("GET /api/access", g.controlling(d.handle(d.list)))
	mux.Handle("POST /api/approve", g.controlling(d.handle(d.approve)))
	mux.Handle("POST /api/remove", g.controlling(d.handle(d.remove)))
	if o.Loopback {
		return guarded(mux)
	}
	// A watcher elsewhere shares the network with the gradients.
	return guarded(gzhttp.GzipHandler(mux))
}

// Serve answers on ln until ctx ends. Watchers are then sent the last status.
func Serve(ctx context.Context, ln net.Listener, h http.Handler) error {
	server := &http.Server{
		Handler:           h,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       ioTimeout,
		WriteTimeout:      ioTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(io.Discard, "", 0), // clients' mistakes would break JSON logs
	}
	closed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(closed)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
	})
	defer stop()

	err := server.Serve(netutil.LimitListener(ln, maxConnections))
	if !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving the dashboard: %w", err)
	}
	<-closed
	return nil
}
