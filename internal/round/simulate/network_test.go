package simulate

import (
	"slices"
	"testing"
)

func TestMediumIsSharedEqually(t *testing.T) {
	c := new(clock)
	m := &medium{clock: c, rate: 100}
	var ends []float64
	end := func() { ends = append(ends, c.now) }
	m.send(300, end)
	c.after(1, func() { m.send(100, end) })
	for c.tick() {
	}
	if !slices.Equal(ends, []float64{3, 4}) {
		t.Errorf("the transfers end at %v, want 3 and 4", ends)
	}
}

func TestTransfersBothWays(t *testing.T) {
	for name, c := range map[string]struct {
		shared, own Link
		want        []float64 // when 100 bytes down and 100 up end
	}{
		"no limit":                {Link{}, Link{}, []float64{0, 0}},
		"each way has its rate":   {Link{Down: 100, Up: 25}, Link{}, []float64{1, 4}},
		"both ways share one":     {Link{Down: 100, HalfDuplex: true}, Link{}, []float64{2, 2}},
		"the slower link sets it": {Link{Down: 100, Up: 25}, Link{Down: 50, Up: 50}, []float64{2, 4}},
	} {
		clock, ends := new(clock), []float64{-1, -1}
		down, up := path{clock: clock}, path{clock: clock}
		down.shared, up.shared = c.shared.media(clock)
		down.own, up.own = c.own.media(clock)
		down.send(100, func() { ends[0] = clock.now })
		up.send(100, func() { ends[1] = clock.now })
		for clock.tick() {
		}
		if !slices.Equal(ends, c.want) {
			t.Errorf("%s: the transfers end at %v, want %v", name, ends, c.want)
		}
	}
}
