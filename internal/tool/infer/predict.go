package infer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/picture"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/modeldir"
)

// tableBatch is how many rows a classifier is given at a time.
const tableBatch = 256

// PredictOptions say what to classify, and with what.
type PredictOptions struct {
	Model, Data   string
	More          []string                // These are further pictures, or folders of them.
	Label         string                  // a column to leave out, if the model does not know it by name
	Probabilities bool                    // add a column for every class
	Threads       int                     // zero: all cores
	Reading       func(done, total int64) // It counts bytes, and may be nil.
	Log           zerolog.Logger
}

// Predict writes CSV with a line for each row of the data: its number from 1,
// and the likeliest class with its probability, or else a regression's estimate.
// A picture's line also names its file.
func Predict(ctx context.Context, w io.Writer, o PredictOptions) error {
	f, err := openModel(o.Model)
	if err != nil {
		return err
	}
	defer f.Close()
	if f.Llama != nil {
		return fmt.Errorf("%s is a language model, and predict is for tables and pictures; use 'swarm generate'", f.Dir)
	}
	if isRegression(f) && o.Probabilities {
		return fmt.Errorf("--probabilities is for classifiers, and %s is a regression; leave it out", f.Dir)
	}
	if f.Convnet == nil && len(o.More) > 0 {
		return fmt.Errorf("%s reads one table at a time; give it as --data, and leave out %q", f.Dir, o.More[0])
	}
	data, err := openTable(ctx, f, dataset.Options{Path: o.Data, Label: o.Label, Unlabelled: true, Progress: o.Reading}, o.More)
	if err != nil {
		return err
	}
	defer data.Close()
	data.Log(o.Log)
	e, err := newClassifier(f, o.Threads)
	if err != nil {
		return err
	}
	defer e.Close()
	if isRegression(f) {
		return writeEstimates(ctx, w, f, e, data)
	}

	classes, files := asText(f.Table.Classes), asText(data.Files)
	line := []string{"row", "prediction", "probability"}
	if files != nil {
		line = append(line, "file")
	}
	if o.Probabilities {
		for _, class := range classes {
			line = append(line, "p("+class+")")
		}
	}
	out := csv.NewWriter(w)
	if err := out.Write(line); err != nil {
		return err
	}
	p := make([]float64, len(classes))
	err = eachBatch(data, tableBatch, func(batch engine.Batch) error {
		logits := e.Logits(batch)
		for i, sample := range batch {
			if !softmax(p, logits[i*len(p):][:len(p)], 1) {
				return fmt.Errorf("row %d: %w", sample.Number+1, errDiverged(f))
			}
			best := slices.Index(p, slices.Max(p))
			line = append(line[:0], strconv.FormatInt(sample.Number+1, 10), classes[best], decimal(p[best]))
			if files != nil {
				line = append(line, files[sample.Number])
			}
			for class := 0; o.Probabilities && class < len(p); class++ {
				line = append(line, decimal(p[class]))
			}
			if err := out.Write(line); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	out.Flush()
	return cmp.Or(err, out.Error())
}

func writeEstimates(ctx context.Context, w io.Writer, f *modeldir.Folder, e modelspec.Predictor, data *dataset.Data) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "row,prediction")
	err := eachBatch(data, tableBatch, func(batch engine.Batch) error {
		for i, estimate := range e.Logits(batch) {
			if x := float64(estimate); math.IsNaN(x) || math.IsInf(x, 0) {
				return fmt.Errorf("row %d: %w", batch[i].Number+1, errDiverged(f))
			}
			if _, err := fmt.Fprintf(out, "%d,%s\n", batch[i].Number+1, strconv.FormatFloat(float64(estimate), 'f', -1, 32)); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	return cmp.Or(err, out.Flush())
}

func decimal(p float64) string { return strconv.FormatFloat(p, 'f', 6, 64) }

// asText puts an apostrophe before whatever a spreadsheet would run as a
// formula, also where it splits cells at semicolons or tabs. Numbers are safe.
func asText(names []string) []string {
	number := regexp.MustCompile(`^[+-]?[0-9.]+$`)
	formula := regexp.MustCompile(`(^|[;\t\r\n])([\s"]*[-=+@])`)
	cells := slices.Clone(names)
	for i, name := range cells {
		if !number.MatchString(name) {
			cells[i] = formula.ReplaceAllString(name, "$1'$2")
		}
	}
	return cells
}

func isRegression(f *modeldir.Folder) bool { return f.MLP != nil && f.MLP.Target != nil }

// openTable reads all of a table, or of some pictures and more, to fit the folder's classifier.
func openTable(ctx context.Context, f *modeldir.Folder, o dataset.Options, more []string) (*dataset.Data, error) {
	o.Table, o.Whole, o.Label = true, true, cmp.Or(o.Label, f.Table.Label)
	o.Columns, o.Classes, o.Schema = f.Table.Columns, f.Table.Classes, f.Table.Schema
	if c := f.Convnet; c != nil {
		o.Inputs, o.Pictures = c.Inputs(), &dataset.PictureOptions{Shape: picture.Shape{Height: c.Height, Width: c.Width, Channels: c.Channels}, More: more}
	} else {
		o.Inputs = f.MLP.Inputs
	}
	return dataset.Open(ctx, o)
}

func newClassifier(f *modeldir.Folder, threads int) (modelspec.Predictor, error) {
	spec := modelspec.Spec{MLP: f.MLP, Convnet: f.Convnet}
	if err := checkUlimits(f, spec.EngineMemory(modelspec.EngineOptions{Threads: allCores(threads), Batch: tableBatch}), "give fewer --threads"); err != nil {
		return nil, err
	}
	e, err := spec.NewPredictor(allCores(threads), tableBatch)
	if err != nil {
		return nil, err
	}
	if err := f.Load(e.State().Weights); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}
