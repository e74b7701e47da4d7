package convnet

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// An Augment says how a picture is varied each time that it is trained on. What comes
// into view from outside the picture repeats its edge.
type Augment struct {
	Shift  float64 `json:"shift,omitempty"`  // It moves by up to this share of each side.
	Zoom   float64 `json:"zoom,omitempty"`   // It grows or shrinks by up to this share.
	Mirror bool    `json:"mirror,omitempty"` // Left and right change places half of the time.
}

func (a Augment) validate() error {
	if !(0 <= a.Shift && a.Shift <= 0.5 && 0 <= a.Zoom && a.Zoom <= 0.5) {
		return fmt.Errorf("the convnet shifts pictures by %v and zooms them by %v; each must be from 0 to 0.5", a.Shift, a.Zoom)
	}
	return nil
}

// A view gives, for each row and column that the network sees, the one of the picture that it shows.
type view struct{ rows, columns []int }

// draw sets v by the seed and the sample's number alone, so that any worker would draw the same.
func (v view) draw(a Augment, seed uint64, number int64) {
	var source rand.PCG
	source.Seed(seed, uint64(number))
	signed := func() float64 { return float64(source.Uint64()>>11)/(1<<52) - 1 }

	// The conversions stop fused multiply-adds, so that all machines round alike.
	scale := 1 + float64(a.Zoom*signed())
	for _, places := range [...][]int{v.rows, v.columns} {
		last := float64(len(places) - 1)
		shift := float64(a.Shift * float64(len(places)) * signed())
		for i := range places {
			place := float64((float64(i)-last/2)*scale) + last/2 + shift
			places[i] = int(min(max(math.Floor(place+0.5), 0), last))
		}
	}
	if a.Mirror && signed() < 0 {
		for i, column := range v.columns {
			v.columns[i] = len(v.columns) - 1 - column
		}
	}
}

// load writes a picture, as v shows it and standardised, into one sample of x.
func load[T byte | float32](x kernel.Maps, sample int, picture []T, v view, mean, scale float32) {
	channels := x.Channels
	for y, from := range v.rows {
		dst, src := x.Row(sample, y), picture[from*x.Width*channels:]
		for i, column := range v.columns {
			for k := range channels {
				dst[i*channels+k] = (float32(src[column*channels+k]) - mean) * scale
			}
		}
	}
}
