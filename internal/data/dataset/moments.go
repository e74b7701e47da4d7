package dataset

import (
	"math"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/records"
)

// measure sets Mean and Std: one of each over all pixels, since a pixel that is
// nearly always dark has no useful scale of its own, or else one per column.
func (d *Data) measure(train rows, pixels bool) error {
	if pixels && !d.Format.Floats {
		var sum, squares uint64
		for i := range int(train.Len()) {
			for _, b := range train.row(i)[records.LabelBytes:] {
				sum, squares = sum+uint64(b), squares+uint64(b)*uint64(b)
			}
		}
		d.addMoments(0, float64(sum), float64(squares), float64(train.Len())*float64(d.Format.Inputs))
		return nil
	}
	// Sums are taken about the first row, which keeps them exact for large values.
	var first, s engine.Sample
	err := d.Format.Decode(&first, train.row(0))
	sums, squares := make([]float64, d.Format.Inputs), make([]float64, d.Format.Inputs)
	for i := 0; err == nil && i < int(train.Len()); i++ {
		err = d.Format.Decode(&s, train.row(i))
		for j, x := range s.Features {
			offset := float64(x) - float64(first.Features[j])
			sums[j], squares[j] = sums[j]+offset, squares[j]+float64(offset*offset)
		}
	}
	for j, origin := range first.Features {
		d.addMoments(float64(origin), sums[j], squares[j], float64(train.Len()))
	}
	return err
}

// addMoments appends to Mean and Std, from sums over n values less origin.
// The conversion stops a fused multiply-add, so that all machines agree.
func (d *Data) addMoments(origin, sum, squares, n float64) {
	mean := sum / n
	std := float32(math.Sqrt(max(0, squares/n-float64(mean*mean))))
	if std < 1e-30 { // a constant
		std = 1
	}
	d.Mean, d.Std = append(d.Mean, float32(origin+mean)), append(d.Std, std)
}
