package dataset

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

// openText fills d with data for a language model.
func openText(ctx context.Context, o Options, d *Data) error {
	trainFiles, heldFiles, err := d.textFiles(ctx, o)
	if err != nil {
		return err
	}
	if o.Tokenizer == nil {
		o.Tokenizer = tokenizer.Bytes()
	}
	if o.Vocab == 0 && o.Tokenizer.IsBytes() {
		o.Vocab, err = neededVocab(ctx, slices.Concat(trainFiles, heldFiles), o.Tokenizer.VocabSize())
		if err != nil {
			return err
		}
	} else if o.Vocab == 0 {
		o.Vocab = o.Tokenizer.VocabSize()
	}
	d.Format = records.Format{Vocab: o.Vocab, Context: o.Context}
	if err := d.Format.Validate(); err != nil {
		return err
	}

	var train, held part
	if trainFiles != nil {
		train, err = d.openPart(ctx, o, trainFiles)
		if err != nil {
			return err
		}
	}
	if heldFiles == nil {
		train, held, err = train.splitOff(o.Context)
	} else {
		held, err = d.openPart(ctx, o, heldFiles)
	}
	if err != nil {
		return err
	}

	d.Format.Masked = train.hasRecords() || held.hasRecords()
	if !o.Whole {
		d.Train, err = train.set(d.Format, true)
		if err != nil {
			return err
		}
	}
	d.Eval, err = held.set(d.Format, false)
	if err != nil {
		return err
	}
	d.Fingerprint = digest(hashedFormat(d.Format), train.identity(), held.identity())
	if d.Chats {
		d.Template = o.template()
	}
	if d.Chats && o.Tokenizer.ChatTemplate() == "" {
		d.notef("the model has no chat template, so chats are laid out as ChatML")
	}
	if !o.Whole {
		d.texts = &textSplit{train, held, o.Tokenizer, heldFiles == nil && len(trainFiles) > 1}
	}
	return nil
}

// textFiles returns the files to train on, nil under o.Whole, and those to hold
// out, nil if the last tenth is to serve.
func (d *Data) textFiles(ctx context.Context, o Options) (train, held []file, err error) {
	var all []file
	if o.Text != nil {
		train = []file{{path: "the text", size: int64(len(o.Text)), kind: kindText, content: o.Text}}
	} else if all, train, err = d.listText(ctx, o, o.Path); err != nil {
		return nil, nil, err
	}
	if o.Whole {
		d.noteLeftOut(all, train)
		return nil, train, nil
	}
	train, held = ownSplit(train)
	if o.EvalPath != "" {
		_, held, err = d.listText(ctx, o, o.EvalPath)
		if err != nil {
			return nil, nil, err
		}
	} else if held != nil {
		d.notef("holding out %s", describe(held))
	}
	d.noteLeftOut(all, train, held)
	return train, held, nil
}

// listText returns all the files at root, and those that a language model reads.
func (d *Data) listText(ctx context.Context, o Options, root string) (all, usable []file, err error) {
	all, err = list(ctx, root)
	if err != nil {
		return nil, nil, err
	}
	if !o.v1 {
		findRows(all, len(all) > 1)
	}
	usable = filter(all, func(f file) bool { return f.kind != kindUnknown && !f.kind.isTable() })
	if slices.ContainsFunc(usable, func(f file) bool { return f.kind != kindText }) {
		usable = filter(usable, func(f file) bool { return !f.isPaperwork() })
	}
	if !o.v1 && !slices.ContainsFunc(usable, func(f file) bool { return !f.isPaperwork() }) {
		if sheets := filter(all, func(f file) bool { return f.textHeader != nil }); len(sheets) > 0 {
			usable = sheets
		} else if slices.ContainsFunc(all, func(f file) bool { return f.kind.isTable() || f.isPackedData() }) {
			usable = nil // The description of a data set is not its text.
		}
	}
	if odd := filter(usable, func(f file) bool { return f.kind == kindText && (f.startsAsRows || f.extension() == ".json") }); len(odd) > 0 {
		d.warnf("%s: JSON is read as plain text, with its keys and brackets; to have it read as rows, end its name with .jsonl", describe(odd))
	}
	switch {
	case len(usable) > 0:
		return all, usable, nil
	case slices.ContainsFunc(all, func(f file) bool { return f.kind.isTable() }):
		return nil, nil, fmt.Errorf("%s holds a table or images, and a language model needs text; use --model mlp, or give text, JSON Lines, or CSV with columns such as prompt and completion", root)
	}
	if slices.ContainsFunc(all, func(f file) bool { return f.extension() == ".arrow" }) {
		return nil, nil, fmt.Errorf("%s is in Arrow's format; write it with the datasets library's to_parquet or to_json", root)
	}
	return nil, nil, fmt.Errorf("%s holds no text; give text, JSON Lines, Parquet or a .bin file of tokens, and unpack any archive but gzip first", root)
}

// findRows decides which .json files hold rows. The others in a folder describe its data.
func findRows(files []file, inFolder bool) {
	for i, f := range files {
		switch {
		case f.extension() != ".json" || f.kind != kindText && f.kind != kindJSON:
		case inFolder && strings.HasPrefix(path.Base(f.name), "dataset_info"):
			files[i].kind = kindText
		case f.startsAsRows:
			files[i].kind = kindJSON
		}
	}
}

// A part is a range of a corpus's records if it has them, or else of its tokens.
type part struct {
	*corpus
	name       string
	start, end int64
}

func (d *Data) openPart(ctx context.Context, o Options, files []file) (part, error) {
	c, err := openCorpus(ctx, o, files)
	if err != nil {
		return part{}, err
	}
	d.open, d.Chats = append(d.open, c), d.Chats || c.Chats
	p := part{corpus: c, name: describe(files), end: c.Tokens}
	if p.hasRecords() {
		p.end = c.Records
	}
	for _, note := range c.Notes {
		d.notef("%s: %s", p.name, note)
	}
	for _, warning := range c.Warnings {
		d.warnf("%s: %s", p.name, warning)
	}
	if c.Rows > 1 && !p.hasRecords() {
		d.notef("%s: its rows are packed into shared windows, where each sees the end of the one before; --pack off keeps them apart", p.name)
	}
	return p, nil
}

func (p part) hasRecords() bool { return p.corpus != nil && p.Records > 0 }

func (p part) identity() string {
	if p.corpus == nil {
		return ""
	}
	return digest(p.Digest, p.start, p.end)
}

// splitOff holds out the last tenth of a whole corpus.
func (p part) splitOff(context int) (train, held part, err error) {
	train, held = p, p
	train.end = heldOutFrom(p.end)
	held.start = train.end
	switch {
	case p.hasRecords() && p.end < 2:
		err = fmt.Errorf("%s is too short: it has one record, and one is needed to train on and one to hold out; give more, or --eval-data", p.name)
	case !p.hasRecords() && held.end-held.start <= int64(context):
		err = fmt.Errorf("%s is too short: it has %d tokens, and holding out a tenth at a context of %d takes %d; give more text, a smaller --context, or --eval-data",
			p.name, p.end, context, 10*context+1)
	}
	return train, held, err
}

func (p part) set(f records.Format, training bool) (Set, error) {
	n := p.end - p.start
	if p.hasRecords() {
		return recordSet{numbers(n), p, f}, nil
	}
	if n <= int64(f.Context) {
		return nil, fmt.Errorf("%s is too short: it has %d tokens, and a context of %d takes %d; give more text or a smaller --context",
			p.name, n, f.Context, f.Context+1)
	}
	w := windows{numbers((n - 1) / int64(f.Context)), p, f}
	if training {
		return shiftingWindows{w}, nil
	}
	return w, nil
}
