package run

import (
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/watch/status"
)

const (
	maxEvents = 60

	// Each kind of incident is logged this often a minute, and counted always.
	incidentsLogged = 20

	// Strangers can cause news, so no more than a classroom's is logged in a minute.
	newsLogged = 100
)

// A journal is what a run says and counts: its log, its events for the dashboard,
// and its counters.
type journal struct {
	log  zerolog.Logger
	now  func() time.Duration
	step *int64 // the run's

	events  []status.Event // It is only appended to or replaced, so statuses can share it.
	counts  map[string]int64
	traffic status.Traffic // Up and Down are those of earlier coordinators.

	logged        map[string]int // by kind
	loggedSince   time.Duration
	lastTraceback string
}

func newJournal(log zerolog.Logger, now func() time.Duration, step *int64) *journal {
	return &journal{log: log, now: now, step: step, counts: make(map[string]int64), logged: make(map[string]int)}
}

func (j *journal) notef(format string, args ...any) { j.say(zerolog.InfoLevel, format, args...) }
func (j *journal) warnf(format string, args ...any) { j.say(zerolog.WarnLevel, format, args...) }

// say logs something, and keeps it for the dashboard.
func (j *journal) say(level zerolog.Level, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	j.log.WithLevel(level).Msg(text)
	if first, _, several := strings.Cut(text, "\n"); several {
		text = first + " ... " + status.LastLine(text)
	}
	event := status.Event{Seconds: j.now().Seconds(), Step: *j.step, Warning: level == zerolog.WarnLevel, Text: fmt.Sprintf("%.500s", text)}
	j.events = lastOf(append(j.events, event), maxEvents)
}

// incident counts something that can happen at any rate, and logs it unless that
// would flood the log.
func (j *journal) incident(counter, format string, args ...any) {
	j.counts[counter]++
	if j.mayLog(counter, incidentsLogged) {
		j.warnf(format, args...)
	}
}

// news logs something from the server, unless that would flood the log.
func (j *journal) news(text string) {
	if j.mayLog("news", newsLogged) {
		j.notef("%s", text)
	}
}

// mayLog counts a line of some kind, and reports whether this minute has room for it.
func (j *journal) mayLog(kind string, limit int) bool {
	if j.now()-j.loggedSince >= time.Minute {
		clear(j.logged)
		j.loggedSince = j.now()
	}
	j.logged[kind]++
	return j.logged[kind] <= limit
}

// countCoded adds gradients or deltas, as they were sent and as float32.
func (j *journal) countCoded(coded, plain int64) {
	j.traffic.Coded += coded
	j.traffic.Plain += plain
}

// describe returns an error's text, which may be a worker's, fit for a terminal. A
// traceback is worth reading once, so if the log has just had it, only its last line
// is returned.
func (j *journal) describe(err error) string {
	text := status.PrintableLines(err.Error())
	if text == j.lastTraceback {
		return status.LastLine(text)
	}
	if strings.Contains(text, "\n") && j.log.Warn().Enabled() {
		j.lastTraceback = text
	}
	return text
}
