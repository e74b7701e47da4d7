package status

import (
	"strings"
	"testing"
)

func TestIsItLearning(t *testing.T) {
	falling, flat := make([]Point, 20), make([]Point, 20)
	for i := range falling {
		falling[i].Loss, flat[i].Loss = 5-float64(i)/10, 5
	}
	evaluated := func(state State, losses ...float64) *Run {
		r := &Run{State: state, First: &Evaluation{Loss: losses[0]}}
		for i, loss := range losses[1:] {
			r.Evaluations = append(r.Evaluations, Evaluation{Step: int64(i + 1), Loss: loss})
			if r.Best == nil || loss < r.Best.Loss {
				r.Best = new(r.Evaluations[i])
			}
		}
		return r
	}
	noisy, surer := evaluated(Training, 5, 2, 2.5), evaluated(Training, 5, 2, 2.5)
	noisy.Best.Noise = Noise(36)
	surer.Best.Accuracy, surer.Evaluations[1].Accuracy = new(0.9), new(0.91)
	for _, c := range []struct {
		run  *Run
		want string
	}{
		{&Run{}, "Too soon to say"},
		{&Run{Curve: falling}, "It seems so"},
		{&Run{Curve: flat}, "Not yet"},
		{evaluated(Training, 5, 3, 2), "Yes"},
		{evaluated(Training, 5, 2, 2.02), "Yes"},
		{evaluated(Training, -1, -2), "Yes"},
		{evaluated(Training, 5, 2, 2.5), "Not any more"},
		{noisy, "Yes"},
		{surer, "Yes"},
		{evaluated(Training, 5, 6), "Not yet"},
		{evaluated(Finished, 5, 4.99), "Hardly"},
		{&Run{State: Finished, Curve: falling, Warnings: []string{"it guesses"}}, "With a warning"},
	} {
		if got := c.run.Answers().Learning; got.Short != c.want {
			t.Errorf("%+v gives %+v, want %q", c.run, got, c.want)
		}
	}
}

func TestFleetThatIsSlowerSaysSo(t *testing.T) {
	r := &Run{Speedup: &Speedup{Times: 0.5, Than: "desk"}}
	if got := r.Answers().Fleet; !strings.Contains(got, "2.0 times as long as the fastest, desk") {
		t.Error(got)
	}
}

func TestSpan(t *testing.T) {
	for seconds, want := range map[float64]string{0.2: "1 s", 89: "89 s", 134: "2 min", 7190: "2 h 0 min", 9100: "2 h 30 min", 3e5: "3.5 days"} {
		if got := Span(seconds); got != want {
			t.Errorf("%v s is written as %s", seconds, got)
		}
	}
}
