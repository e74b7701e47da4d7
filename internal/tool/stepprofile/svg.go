package stepprofile

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"

	"github.com/swarm/swarm/internal/watch/status"
)

//go:embed roofline.svg.tmpl
var rooflineTemplate string

// The plot's box in the picture, and the list of operations beside it.
const (
	plotLeft, plotRight = 70, 640
	plotTop, plotBottom = 80, 500
	listLeft, listStep  = 672, 21
	maxDots             = 20
)

// colours stay apart under the common kinds of colour blindness.
var colours = map[string]string{
	attention: "#0072b2", feedForward: "#c75400", norm: "#008561", tokenize: "#9a7400",
	trainingCategory: "#b0568a", serving: "#2a8fc7", other: "#555555",
}

type picture struct {
	Title, Subtitle, Roof, CacheRoof, PeakLabel, BandwidthLabel string
	Left, Right, Top, Bottom, ListLeft                          int
	RidgeX, RidgeY, SlopeX, SlopeY, SlopeAngle                  float64
	XTicks, YTicks                                              []tick
	Dots                                                        []dot
}

type tick struct {
	At    float64
	Label string
}

type dot struct {
	Number, ListY             int
	X, Y, Radius              float64
	Name, Share, Colour, Hint string
}

// An axis is logarithmic: low and high are exponents, from and to pixels.
type axis struct{ low, high, from, to float64 }

func newAxis(values []float64, from, to float64) axis {
	const margin = 1.8
	return axis{math.Log10(slices.Min(values) / margin), math.Log10(slices.Max(values) * margin), from, to}
}

func (a axis) at(value float64) float64 {
	return math.Round(10*(a.from+(a.to-a.from)*(math.Log10(value)-a.low)/(a.high-a.low))) / 10
}

func (a axis) ticks() []tick {
	var ticks []tick
	for decade := math.Floor(a.low); decade <= a.high; decade++ {
		for _, digit := range []float64{1, 3} {
			if value := digit * math.Pow(10, decade); math.Log10(value) >= a.low && math.Log10(value) <= a.high {
				ticks = append(ticks, tick{a.at(value), status.Figure(value)})
			}
		}
	}
	return ticks
}

// plotted returns the operations that have a place under the roof, the slowest
// first: those with FLOPs, on the roof's device. A category's projections would
// hide each other, and become one.
func (r *Report) plotted() []Row {
	var rows []Row
	for _, op := range r.Operations {
		if op.GFLOPS <= 0 || op.Intensity <= 0 || op.onCPU {
			continue
		}
		name := projection.ReplaceAllLiteralString(op.Name, op.Category+" projections")
		i := slices.IndexFunc(rows, func(row Row) bool { return row.Name == name })
		if i < 0 {
			i, rows = len(rows), append(rows, Row{Name: name, Category: op.Category})
		}
		row := &rows[i]
		row.Share += op.Share
		row.add(op)
		row.place(r.Peaks)
	}
	slices.SortStableFunc(rows, slowestFirst)
	return rows[:min(len(rows), maxDots)]
}

// WriteSVG draws the roofline with the operations under it.
func (r *Report) WriteSVG(w io.Writer) error {
	rows := r.plotted()
	xs, ys := []float64{r.Ridge / 4, r.Ridge * 4}, []float64{r.Peaks.GFLOPS / 4, r.Peaks.GFLOPS}
	cached := r.Peaks // the roof over data in the fastest cache
	if r.Peaks == r.CPUPeaks {
		cached.GBPS = max(cached.GBPS, r.Caches.GBPS(0))
	}
	xs = append(xs, cached.Ridge())
	for _, row := range rows {
		xs, ys = append(xs, row.Intensity), append(ys, row.GFLOPS)
	}
	x, y := newAxis(xs, plotLeft, plotRight), newAxis(ys, plotBottom, plotTop)

	// The slope enters through the left edge or the bottom one.
	foot := func(gbps float64) (footX, footY float64) {
		intensity := max(math.Pow(10, x.low), math.Pow(10, y.low)/gbps)
		return x.at(intensity), y.at(intensity * gbps)
	}
	footX, footY := foot(r.Peaks.GBPS)
	p := picture{
		Title: status.Printable(fmt.Sprintf("%.90s", r.title())), Subtitle: status.Printable(fmt.Sprintf("%s; %s, threads: %d", r.speed(), r.Device, r.Threads)),
		PeakLabel: fmt.Sprintf("%s GFLOP/s (%s)", status.Figure(r.Peaks.GFLOPS), r.Peaks.Source), BandwidthLabel: status.Figure(r.Peaks.GBPS) + " GB/s",
		Left: plotLeft, Right: plotRight, Top: plotTop, Bottom: plotBottom, ListLeft: listLeft,
		RidgeX: x.at(r.Ridge), RidgeY: y.at(r.Peaks.GFLOPS), XTicks: x.ticks(), YTicks: y.ticks(),
	}
	p.Roof = fmt.Sprintf("%g,%g %g,%g %d,%g", footX, footY, p.RidgeX, p.RidgeY, plotRight, p.RidgeY)
	if cached != r.Peaks {
		cacheX, cacheY := foot(cached.GBPS)
		p.CacheRoof = fmt.Sprintf("%g,%g %g,%g %g,%g", cacheX, cacheY, x.at(cached.Ridge()), p.RidgeY, p.RidgeX, p.RidgeY)
		p.BandwidthLabel += fmt.Sprintf(" (dashed: %s in cache)", status.Figure(cached.GBPS))
	}
	p.SlopeX, p.SlopeY = math.Round((footX+3*p.RidgeX)/4), math.Round((footY+3*p.RidgeY)/4)
	p.SlopeAngle = math.Round(math.Atan2(p.RidgeY-footY, p.RidgeX-footX) * 180 / math.Pi)
	for i, row := range slices.Backward(rows) { // the slowest is drawn on top
		p.Dots = append(p.Dots, dot{
			Number: i + 1, ListY: plotTop + 10 + i*listStep,
			X: x.at(row.Intensity), Y: y.at(row.GFLOPS), Radius: math.Round(7 + 9*math.Sqrt(row.Share)),
			Name: row.Name, Share: fmt.Sprintf("%.1f%%", 100*row.Share), Colour: colours[row.Category],
			Hint: fmt.Sprintf("%s (%s): %s GFLOP/s, %s-bound, efficiency %s", row.Name, row.Category, status.Figure(row.GFLOPS), row.Bound, row.efficiency()),
		})
	}
	t, err := template.New("roofline").Parse(rooflineTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}
