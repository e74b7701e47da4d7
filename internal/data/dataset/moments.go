package dataset

import (
	"math"
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/score"
)

// measure sets Mean and Std: one of each over all pixels, since a pixel that is
// nearly always dark has no useful scale of its own, or else one per column.
func (d *Data) measure(train Set, pixels bool) (err error) {
	if pixels && !d.Format.Floats {
		var sum, squares uint64
		var record []byte
		for i := range train.Len() {
			record, err = train.Append(record[:0], i)
			if err != nil {
				return err
			}
			for _, b := range record[records.LabelBytes:] {
				sum, squares = sum+uint64(b), squares+uint64(b)*uint64(b)
			}
		}
		d.addMoments(0, float64(sum), float64(squares), float64(train.Len())*float64(d.Format.Inputs))
		return nil
	}
	// Sums are taken about the first row, which keeps them exact for large values.
	var first []float32
	sums, squares := make([]float64, d.Format.Inputs), make([]float64, d.Format.Inputs)
	err = eachSample(train, d.Format, func(s *engine.Sample) {
		if first == nil {
			first = slices.Clone(s.Features)
		}
		for j, x := range s.Features {
			offset := float64(x) - float64(first[j])
			sums[j], squares[j] = sums[j]+offset, squares[j]+float64(offset*offset)
		}
	})
	for j, origin := range first {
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

// eachSample decodes a table's rows in order. The sample is reused.
func eachSample(set Set, format records.Format, use func(*engine.Sample)) (err error) {
	var s engine.Sample
	var block []byte
	size := format.MaxRecord()
	for at := int64(0); at < set.Len() && err == nil; at += int64(len(block) / size) {
		if stored, ok := set.(storedRows); ok {
			const blockBytes = 64 << 10
			block, err = appendRange(block[:0], stored.body, at*int64(size), size*int(min(int64(blockBytes/size+1), set.Len()-at)))
		} else {
			block, err = set.Append(block[:0], at)
		}
		for record := range slices.Chunk(block, size) {
			if err == nil {
				err = format.Decode(&s, record)
			}
			if err == nil {
				use(&s)
			}
		}
	}
	return err
}

// summariseLabels sets what the training rows say of a quantity, and what the held-out rows give a guess.
func (d *Data) summariseLabels() error {
	d.Baseline = score.NewBaseline(d.Classes)
	if _, ok := d.Eval.(pictureSet); ok {
		d.Baseline.Noun = "picture"
	}
	err := eachSample(d.Eval, d.Format, d.Baseline.Add)
	if d.Train == nil || err != nil {
		return err
	}
	trained := score.NewBaseline(d.Classes)
	err = eachSample(d.Train, d.Format, trained.Add)
	d.LabelMean, d.LabelStd = trained.Mean(), trained.RMSE()
	var rare []string
	for class, n := range trained.Counts {
		if n == 0 || n+d.Baseline.Counts[class] == 1 && d.Train.Len() > 5*int64(len(d.Classes)) {
			rare = append(rare, d.Classes[class])
		}
	}
	if rare != nil {
		d.warnf("classes with one training %s or none: %s; check their spelling", d.Baseline.Noun, listSome(rare))
	}
	return err
}
