package job

import (
	"cmp"
	"context"
	"math"

	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/picture"
	"github.com/swarm/swarm/internal/data/records"
)

// The values of Options.Augment, beside "" and "auto".
const (
	augmentOff    = "off"
	augmentMirror = "mirror"
)

const (
	// Pictures of up to this side are taken to be centred and of one scale, as characters and catalogue shots are.
	centredSide = 32

	// Fewer pictures than this are learnt by heart. Their convnet has no weights for each place, and their labels are smoothed.
	manyPictures = 3000
)

// isPictures decides, for a command that names no model, whether it is the convnet.
func isPictures(ctx context.Context, o Options) bool {
	switch earlier := earlierSpec(o.Resumes); {
	case !earlier.External():
		return earlier.Convnet != nil
	case o.PictureSize != 0 || o.augment() != "":
		return true
	case o.Label != "" || o.Tokenizer != "" || o.Context != 0:
		return false
	}
	return dataset.IsPictures(ctx, o.Data)
}

// augment returns "" if the pictures are to decide it.
func (o Options) augment() string {
	if o.Augment == "auto" {
		return ""
	}
	return o.Augment
}

func pictureShape(c *convnet.Config) picture.Shape {
	return picture.Shape{Height: c.Height, Width: c.Width, Channels: c.Channels}
}

// convnetWithoutData returns the convnet for pictures like Fashion-MNIST's, or for colour ones of --picture-size.
func convnetWithoutData(o Options) (*convnet.Config, error) {
	switch {
	case o.PictureSize > convnet.MaxSide:
		return nil, optionErrorf("--picture-size is %d; it may be up to %d", o.PictureSize, convnet.MaxSide)
	case o.Layers > convnet.MaxLayers:
		return nil, optionErrorf("--layers is %d; convnet may have up to %d", o.Layers, convnet.MaxLayers)
	case o.Width > convnet.MaxFilters:
		return nil, optionErrorf("--width is %d; convnet may have up to %d filters in a layer", o.Width, convnet.MaxFilters)
	}
	shape := picture.Shape{Height: 28, Width: 28, Channels: 1}
	if o.PictureSize > 0 {
		shape = picture.Shape{Height: o.PictureSize, Width: o.PictureSize, Channels: 3}
	}
	return convnetPreset(o, shape, 10, manyPictures), nil
}

// convnetPreset returns a convnet for so many pictures. Its layers halve them to about 4x4, and
// the filters double on the way to --width. A saved run resumes by this rule.
func convnetPreset(o Options, shape picture.Shape, classes int, pictures int64) *convnet.Config {
	c := &convnet.Config{Height: shape.Height, Width: shape.Width, Channels: shape.Channels, Classes: classes, Std: 1}
	layers := cmp.Or(o.Layers, max(int(math.Round(math.Log2(float64(c.Height*c.Width)/16)/2)), 2))
	for i := range layers {
		filters := max(cmp.Or(o.Width, 128)>>(layers-1-i), 1)
		c.Filters = append(c.Filters, (filters+convnet.FilterStep-1)/convnet.FilterStep*convnet.FilterStep)
	}
	c.Averaged = !isCentred(c) || pictures < manyPictures
	if !c.Averaged {
		c.Hidden = []int{c.Filters[layers-1]}
	}
	if pictures < manyPictures {
		c.Smoothing = 0.1
	}
	c.Augment = augmentation(o, c)
	return c
}

func isCentred(c *convnet.Config) bool { return c.Height*c.Width <= centredSide*centredSide }

// augmentation mirrors only if asked to, since that makes a b of a d, and a left turn of a right one.
func augmentation(o Options, c *convnet.Config) convnet.Augment {
	switch mirror := o.augment() == augmentMirror; {
	case o.augment() == augmentOff:
		return convnet.Augment{}
	case isCentred(c):
		return convnet.Augment{Shift: 0.05, Mirror: mirror}
	default:
		return convnet.Augment{Shift: 0.1, Zoom: 0.12, Mirror: mirror}
	}
}

func convnetFormat(c *convnet.Config) records.Format {
	return records.Format{Inputs: c.Inputs(), Classes: c.Classes}
}

// fitConvnet gives a new convnet the shape that its pictures call for.
func (j *Job) fitConvnet(o Options) {
	c := convnetPreset(o, j.data.Shape, len(j.data.Classes), j.Train.Len())
	// Decoders differ in their last bits, and a run must resume on another machine.
	c.Mean, c.Std = float32(math.Round(float64(j.data.Mean[0]))), float32(math.Ceil(float64(j.data.Std[0])))
	j.Spec.Convnet = c
}

// fitToPictures fits the batch and the length of a run to the number of pictures.
func (j *Job) fitToPictures(o Options) {
	d, pictures := &j.Defaults, float64(j.Train.Len())
	d.GlobalBatch = int(min(max(math.Exp2(math.Round(math.Log2(math.Sqrt(pictures)))), 32), 128))
	// That is 60 passes over 400 pictures, 12 over 10,000 and 5 over 60,000.
	samples := max(1200*math.Sqrt(pictures), 3*pictures)
	if j.pretrained() {
		samples /= 3
	}
	d.Steps = int64(samples) / int64(d.GlobalBatch)
	if o.PictureSize == 0 && !j.pretrained() && !isCentred(j.Spec.Convnet) {
		o.Log.Info().Msg("--picture-size reads them larger, for fine detail; --augment mirror helps if a mirrored picture keeps its class")
	}
}
