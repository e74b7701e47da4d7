package run

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

var endless = recipe.Goal{Steps: 1e6}

func twoWorkers(c *Config) { c.MinWorkers = 2 }

func TestPhasesFollowCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless, twoWorkers)
		want := func(s *status.Run, state status.State) {
			t.Helper()
			if s.State != state {
				t.Fatalf("the run is %s at step %d, want %s", s.State, s.Step, state)
			}
		}
		r.join("a")
		want(r.command(status.Pause), status.Paused)
		r.command(status.Resume)
		want(r.after(time.Minute), status.Waiting) // A pause does not stand in for the second worker.
		r.join("b")
		want(r.after(time.Second), status.Training)

		paused := r.command(status.Pause)
		if later := r.after(time.Hour); later.Step != paused.Step || r.command(status.Checkpoint).CheckpointStep != paused.Step {
			t.Errorf("paused at step %d, it is at %d an hour later", paused.Step, later.Step)
		}
		r.command(status.Stop)
		if s := r.finish(); s.State != "stopped" || s.ModelStep != paused.Step || s.EvalStep != s.Steps || s.Samples != batch*s.Steps {
			t.Errorf("the run ended as %+v", s)
		}
		if err := r.Control(t.Context(), status.Pause); !errors.Is(err, errOver) {
			t.Errorf("a command after the end gives %v", err)
		}
	})
}

func TestOutagesAreNotTrainingTime(t *testing.T) {
	const calmSteps = 400 // Two workers take 50 ms a step.
	for _, pulse := range []time.Duration{100 * time.Millisecond, 0} {
		for _, outage := range []time.Duration{0, 4 * time.Second, 25 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				r := startRun(t, recipe.Goal{Duration: 20 * time.Second}, twoWorkers)
				withPulse := func(w *peer.Worker) { w.Pulse = pulse }
				workers := []*fakeWorker{r.join("a", withPulse), r.join("b", withPulse)}
				r.after(5*time.Second + sampleTime)
				for _, w := range workers {
					w.freeze(outage)
				}
				s := r.finish()
				if math.Abs(float64(s.Steps-calmSteps)) > 4 || math.Abs(s.TrainSeconds-20) > 0.1 {
					t.Errorf("pulse %v, outage %v: %d steps in %v s", pulse, outage, s.Steps, s.TrainSeconds)
				}
				for _, e := range r.outcome.Status.Events {
					if strings.Contains(e.Text, "--global-batch") {
						t.Errorf("pulse %v, outage %v: %s", pulse, outage, e.Text)
					}
				}
			})
		}
	}
}

func TestClockSkipsSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, done := newClock(), make(chan struct{})
		go c.watch(done)
		time.Sleep(time.Minute)
		close(done) // Nothing reads the clock of a process that is stopped.
		time.Sleep(time.Hour)
		if now := c.Now().Round(time.Second); now != time.Minute || !c.hasSlept() || c.hasSlept() || c.awakeFor() != 0 {
			t.Errorf("after a minute awake and an hour asleep it reads %v", now)
		}
	})
}

func TestProfileWaitsForASlowWorkerButNotForAStoppedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless, twoWorkers, func(c *Config) { c.Policy, c.Recipe.ByProfile = schedule.Profile, true })
		small := func(w *peer.Worker) { w.Batch = 1 } // With an rpi3's accumulation, a step takes a second.
		r.join("steady", small)
		other := r.join("other", small)
		before := r.after(10*time.Second + sampleTime)

		other.freeze(time.Minute)
		if s := r.after(2600 * time.Millisecond); rowOf(s, "other").State != status.Silent || s.Step == before.Step {
			t.Errorf("it is %s, and the run has gone from step %d to %d", rowOf(s, "other").State, before.Step, s.Step)
		}
		if s := r.after(time.Minute); rowOf(s, "other").Share != 0.5 {
			t.Errorf("once it is back, it is %+v", rowOf(s, "other"))
		}
	})
}

func TestWorkerThatWasSetAsideComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless, twoWorkers)
		r.join("good")
		flaky := r.join("flaky")
		flaky.spoil(func(e *peer.Answered) {
			if e.Upload != nil {
				e.Outcome = wire.NotFinite
			}
		})
		s := r.after(firstAsideTerm + 5*time.Second)
		if rowOf(s, "flaky").State != status.SetAside || s.Counts[status.CountSetAside] != 2 || s.Counts[status.CountNotFinite] != 4 {
			t.Errorf("a worker that is still broken is %s; the counts are %v", rowOf(s, "flaky").State, s.Counts)
		}
		flaky.spoil(nil)
		if s := r.after(2 * firstAsideTerm); rowOf(s, "flaky").Share != 0.5 {
			t.Errorf("once it is mended, it is %+v", rowOf(s, "flaky"))
		}
	})
}

func TestSlowDiskHoldsUpOnlyTheNextUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless, func(c *Config) { c.CheckpointEvery = 20 })
		r.join("a")
		r.after(time.Second)
		disk := make(chan struct{})
		r.config.Store.SaveSummary(status.Summary{}, func(status.Summary, error) { <-disk })

		r.after(time.Minute)
		r.join("late")
		if s := r.after(time.Second); s.Step != 20 || len(s.Workers) != 2 || s.Count(status.Silent) > 0 {
			t.Errorf("while the disk hangs, the run is at step %d with %+v", s.Step, s.Workers)
		}
		r.command(status.Pause)
		r.command(status.Resume)
		close(disk)
		if s := r.after(time.Second); s.Step <= 20 || s.CheckpointStep < 20 || s.Samples != batch*s.Step {
			t.Errorf("afterwards it is at step %d with %d samples, and has saved step %d", s.Step, s.Samples, s.CheckpointStep)
		}
	})
}

func TestWorkerIsSentOnlyLeasesThatItNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, recipe.Goal{Steps: 6}, twoWorkers, func(c *Config) { c.EvalEvery = 1 })
		r.join("both")
		trainer := r.join("trainer", func(w *peer.Worker) { w.Tasks = schedule.Train })
		r.finish()
		if len(trainer.leases) != 6 || slices.ContainsFunc(trainer.leases, func(l peer.Lease) bool { return l.Evaluate }) || len(r.outcome.Status.Evaluations) != 6 {
			t.Errorf("its leases are %+v", trainer.leases)
		}
	})
}

func TestAnswerOutOfTurnEndsOnlyItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, recipe.Goal{Steps: 10}, twoWorkers)
		r.join("good")
		r.join("bad").spoil(func(e *peer.Answered) { e.Incarnation++ })
		if s := r.finish(); s.Counts[status.CountBreach] != 1 || s.Samples != 10*batch || rowOf(r.outcome.Status, "bad").Samples != 0 {
			t.Errorf("the run ended as %+v", s)
		}
	})
}

func TestGradientWithNoTermsIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, recipe.Goal{Steps: 10}, twoWorkers)
		r.join("good")
		r.join("bad").spoil(func(e *peer.Answered) { e.Terms = 0 })
		if s := r.finish(); s.Counts[status.CountMalformed] != 3 || rowOf(r.outcome.Status, "bad").Samples != 0 {
			t.Errorf("the run ended as %+v", s)
		}
	})
}

func TestBlownUpWeightsNeverBecomeTheModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless)
		w := r.join("a")
		r.after(time.Second)
		w.spoil(func(e *peer.Answered) { e.Loss = 1e6 })
		r.after(time.Second)
		for range 2 { // The second coordinator is stopped before it has seen any loss.
			r.cancel(nil)
			if s := r.finish(); s.ModelStep != 0 || s.CheckpointStep == 0 {
				t.Errorf("the run ended as %+v", s)
			}
			r = startRunIn(t, r.config.Store.Root, endless)
		}
	})
}

func TestAbortFailsTheRunAndKeepsItsModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, endless)
		r.join("a")
		r.after(time.Second)
		r.cancel(Abort{errors.New("a worker has failed")})
		<-r.ended
		if s := r.outcome.Summary; r.err == nil || s.State != "failed" || s.Error != "a worker has failed" || s.ModelStep == 0 {
			t.Errorf("the run ended as %+v, %v", s, r.err)
		}
	})
}

func TestTracebackIsToldOnceWhateverComesBetween(t *testing.T) {
	j := newJournal(zerolog.New(new(strings.Builder)), func() time.Duration { return 0 }, new(int64))
	traceback := errors.New("Traceback:\nKeyError")
	got := []string{j.describe(traceback), j.describe(errors.New("the link closed")), j.describe(traceback)}
	if !slices.Equal(got, []string{"Traceback:\nKeyError", "the link closed", "KeyError"}) {
		t.Errorf("the texts are %q", got)
	}
}
