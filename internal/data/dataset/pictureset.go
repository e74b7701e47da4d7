package dataset

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/swarm/swarm/internal/data/picture"
)

// pictureSet is some of the pictures that were decoded together.
type pictureSet struct {
	numbers
	from   *decoded
	places []int32 // They say where each sample is among from's pictures.
	size   int
}

// subset returns a set of the pictures that want accepts. It is asked of each in turn.
func (d *decoded) subset(shape picture.Shape, want func(place int) bool) pictureSet {
	s := pictureSet{from: d, size: shape.Len()}
	for place := range d.pictures {
		if want == nil || want(place) {
			s.places = append(s.places, int32(place))
		}
	}
	s.numbers = numbers(len(s.places))
	return s
}

func (s pictureSet) Append(dst []byte, number int64) ([]byte, error) {
	if err := s.check(number); err != nil {
		return dst, err
	}
	place := s.places[number]
	return appendRange(binary.LittleEndian.AppendUint16(dst, s.from.pictures[place].label), s.from.body, int64(place)*int64(s.size), s.size)
}

func (s pictureSet) files() []*pictureFile {
	files := make([]*pictureFile, len(s.places))
	for i, place := range s.places {
		files[i] = s.from.pictures[place]
	}
	return files
}

// split holds out a tenth of each class.
func (d *decoded) split(shape picture.Shape, classes int) (train, held pictureSet) {
	counts, isHeld := make([]int64, classes), make([]bool, len(d.pictures))
	for _, p := range d.pictures {
		counts[p.label]++
	}
	draw := newDraw(counts)
	for i, p := range d.pictures {
		isHeld[i] = draw.holdsOut(int(p.label))
	}
	return d.subset(shape, func(i int) bool { return !isHeld[i] }), d.subset(shape, func(i int) bool { return isHeld[i] })
}

// defaultSide is the side of a square with as many pixels as pictures are shrunk to, unless told otherwise.
const defaultSide = 64

// chooseShape returns that of the median picture, with at most as many pixels as a square of defaultSide,
// or else with as many as one of side. A side of a strip is cut to limit. Saved runs resume by this rule.
func chooseShape(pictures []*pictureFile, side, limit int) picture.Shape {
	median := func(of func(picture.Header) float64) float64 {
		values := make([]float64, len(pictures))
		for i, p := range pictures {
			values[i] = of(p.header)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	pixels := min(median(func(h picture.Header) float64 { return float64(h.Width * h.Height) }), defaultSide*defaultSide)
	if side > 0 {
		pixels = float64(side * side)
	}
	aspect := median(func(h picture.Header) float64 { return float64(h.Width) / float64(h.Height) })
	fit := func(square float64) int { return int(min(max(math.Round(math.Sqrt(square)), 1), float64(limit))) }
	shape := picture.Shape{Height: fit(pixels / aspect), Width: fit(pixels * aspect), Channels: 1}
	if slices.ContainsFunc(pictures, func(p *pictureFile) bool { return !p.header.Grey }) {
		shape.Channels = 3
	}
	return shape
}
