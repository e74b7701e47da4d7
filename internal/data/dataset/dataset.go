// Package dataset turns the files that people have into numbered samples.
//
// [Open] reads text, JSON Lines, Parquet, CSV or token files for a language model,
// IDX or CSV for the mlp, and PNG or JPEG for the convnet.
// A [Set] hands out each sample as a compact record, which is what travels to
// workers, and a [records.Format] decodes it there.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/rs/zerolog"
	"github.com/zeebo/xxh3"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/picture"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/schema"
	"github.com/swarm/swarm/internal/data/score"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

// A Set is a collection of samples. It is safe for concurrent use.
type Set interface {
	// Len is the number of samples in one epoch.
	Len() int64

	// Draw returns the number of the sample at a position of the endless
	// shuffled stream, which holds each sample once per epoch. It is a pure
	// function. A held-out set's numbers are 0 to Len()-1; those of training
	// text are token offsets, so that windows shift from epoch to epoch.
	Draw(seed uint64, position int64) int64

	// Append appends a sample's record, which [records.Format.Decode] reads.
	Append(dst []byte, number int64) ([]byte, error)
}

// Recurring returns n if every epoch of a set brings the same records again, numbered from 0
// to n-1. It returns 0 for windows that shift, for empty records, and for a nil set.
func Recurring(s Set) int64 {
	switch s.(type) {
	case windows, recordSet, rows, storedRows, pictureSet:
		return s.Len()
	}
	return 0
}

// Options say which data to open, and for what kind of model.
type Options struct {
	Path     string // a file or a folder
	Text     []byte // plain text, instead of Path
	EvalPath string // held-out data; without it, Path's own test split or a tenth of it
	Whole    bool   // all of Path is held out, and Data.Train is nil

	// For a language model.
	Tokenizer  *tokenizer.Tokenizer // nil means bytes
	Vocab      int                  // zero means the tokenizer's, or what token files need
	Context    int                  // a sample has at most Context+1 tokens
	Unpacked   bool                 // No sample holds parts of two documents.
	EndWithEOS bool                 // If the tokenizer has no chat template, turns end with EOS and never with <|im_end|>.

	// For the mlp.
	Table bool
	Label string   // the label column's name, or its number from 1; "" finds it
	Task  string   // It is [Classify] or [Regress], or "" to go by the labels.
	Kinds []string // These are the values of --columns.

	Pictures *PictureOptions // It is set, beside Table, for a convnet.

	// Inputs, Columns, Classes and Schema are those of a trained model, as Data gave them.
	// With Inputs set, a table is read to fit that model, which is a regression if it has no Classes.
	Inputs           int
	Columns, Classes []string
	Schema           schema.Schema
	Unlabelled       bool // labels are neither needed nor read: every Label is 0

	// Progress, if not nil, is told how many bytes of the files have been read.
	// The last call for Path, and for EvalPath, has done equal to total.
	Progress func(done, total int64)

	// v1 reads the files as the first release did. Only [OpenV1] sets it.
	v1 bool
}

// template returns the chat template that rows go through.
func (o Options) template() string {
	switch {
	case o.v1:
		return chat.SourceV1(o.Tokenizer)
	case o.EndWithEOS && o.Tokenizer.ChatTemplate() == "":
		return chat.EndedByEOS(o.Tokenizer)
	}
	return chat.Source(o.Tokenizer)
}

// Data is a training set and its held-out set.
type Data struct {
	Train, Eval Set
	Format      records.Format

	// Fingerprint depends on the samples alone: not on where the files are,
	// nor on how they are compressed.
	Fingerprint string

	// Notes are what the user should hear: records cut, files left out.
	// Warnings are those that are likely to spoil the result.
	Notes, Warnings []string

	// Chats is set if any sample went through a chat template.
	// Template is then that template.
	Chats    bool
	Template string

	// For tables. Label and Columns are empty if the file names no columns.
	// Mean and Std are the training set's: one value, or one per input.
	Label            string
	Columns, Classes []string
	Mean, Std        []float32

	// Schema is nil for pictures, and for a model that has none. A regression has no Classes,
	// and the training rows' LabelMean and LabelStd.
	Schema              schema.Schema
	LabelMean, LabelStd float64

	// Shape is zero unless the samples are pictures. Files names each held-out one's, under Options.Whole.
	Shape picture.Shape
	Files []string

	// Baseline is of the held-out rows. It is nil under Options.Unlabelled.
	Baseline *score.Baseline

	open  []io.Closer
	texts *textSplit // It is nil for a table, and under Options.Whole.
}

// Open reads the data that o describes.
func Open(ctx context.Context, o Options) (*Data, error) {
	d, open := new(Data), openText
	if o.Pictures != nil {
		open = openPictures
	} else if o.Table {
		open = openTable
	}
	if err := open(ctx, o, d); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// OpenV1 reads the data as the first release did, faults included. It is only for a run
// that began so, and for a worker of such a run.
func OpenV1(ctx context.Context, o Options) (*Data, error) {
	o.v1 = true
	return Open(ctx, o)
}

// Close releases the files behind the sets.
func (d *Data) Close() error {
	var err error
	for _, c := range d.open {
		err = errors.Join(err, c.Close())
	}
	d.open = nil
	return err
}

// Log writes the notes and the warnings.
func (d *Data) Log(log zerolog.Logger) {
	for _, note := range d.Notes {
		log.Info().Msg(note)
	}
	for _, warning := range d.Warnings {
		log.Warn().Msg(warning)
	}
}

func (d *Data) notef(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

func (d *Data) warnf(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// heldOutFrom returns where the last tenth of n things begins.
func heldOutFrom(n int64) int64 { return n * 9 / 10 }

// digest names a few values by a hash of them.
func digest(values ...any) string {
	return fmt.Sprintf("%x", xxh3.Hash128(fmt.Appendf(nil, "%#v", values)).Bytes())
}

// A hashedFormat is a Format as it enters a fingerprint. Stored runs and other
// versions' workers compare fingerprints, so this text never changes, whatever
// the type is called and whichever fields it gains.
type hashedFormat records.Format

func (f hashedFormat) GoString() string {
	return fmt.Sprintf("dataset.Format{Vocab:%d, Context:%d, Masked:%t, Inputs:%d, Classes:%d, Floats:%t}",
		f.Vocab, f.Context, f.Masked, f.Inputs, f.Classes, f.Floats)
}

// Numbers returns a set of n empty records, for an engine with its own data.
func Numbers(n int64) Set { return numbers(n) }

// numbers is the part of a Set that counts and shuffles.
type numbers int64

func (n numbers) Len() int64 { return int64(n) }

func (n numbers) Draw(seed uint64, position int64) int64 {
	if n <= 0 {
		return 0
	}
	return permute(position%n.Len(), n.Len(), epochKey(seed, position/n.Len()))
}

func (n numbers) Append(dst []byte, number int64) ([]byte, error) { return dst, n.check(number) }

func (n numbers) check(number int64) error {
	if number < 0 || number >= n.Len() {
		return fmt.Errorf("there is no sample %d: the numbers end at %d", number, n-1)
	}
	return nil
}
