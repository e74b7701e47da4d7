package coordinator

import (
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/watch/status"
)

// Each kind of refusal is logged this often a minute, and counted always.
const refusalsLogged = 20

// The names under which refusals and repairs are counted.
const (
	countResync        = "resync"
	countStale         = "stale_gradient"
	countNotFinite     = "non_finite_gradient"
	countMalformed     = "malformed_gradient"
	countOutlier       = "outlier_gradient"
	countFailedLease   = "failed_lease"
	countSetAside      = "worker_set_aside"
	countRefusedLink   = "refused_link"
	countBreach        = "protocol_breach"
	countUnknownFrame  = "unknown_frame"
	countGossipedDeath = "gossiped_death"
	countFailedSave    = "failed_save"
)

func (r *run) notef(format string, args ...any) { r.event(zerolog.InfoLevel, format, args...) }
func (r *run) warnf(format string, args ...any) { r.event(zerolog.WarnLevel, format, args...) }

// event logs something, and keeps it for the dashboard.
func (r *run) event(level zerolog.Level, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.Log.WithLevel(level).Msg(text)
	if first, _, several := strings.Cut(text, "\n"); several {
		text = first + " ... " + status.LastLine(text)
	}
	event := status.Event{Seconds: r.now().Seconds(), Step: r.progress.Step, Warning: level == zerolog.WarnLevel, Text: fmt.Sprintf("%.500s", text)}
	r.history.events = lastOf(append(r.history.events, event), maxEvents)
}

// refused counts something that a peer can cause at any rate, and logs it unless
// that would flood the log.
func (r *run) refused(count, format string, args ...any) {
	h := &r.history
	if h.logged == nil || r.now()-h.loggedSince >= time.Minute {
		h.logged, h.loggedSince = make(map[string]int), r.now()
	}
	r.progress.Counts[count]++
	if h.logged[count]++; h.logged[count] <= refusalsLogged {
		r.warnf(format, args...)
	}
}

// once returns a fault's text, or only its last line if the log has just had all
// of it: a traceback is worth reading once.
func (r *run) once(text string) string {
	if text == r.history.lastFault {
		return status.LastLine(text)
	}
	if r.Log.Warn().Enabled() {
		r.history.lastFault = text
	}
	return text
}

// printable returns an error's text, which may be a peer's, fit for a terminal.
func printable(err error) string { return status.PrintableLines(fmt.Sprint(err)) }
