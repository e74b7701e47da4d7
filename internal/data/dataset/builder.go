package dataset

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

// errNeedsRecords says that a corpus begun as a stream has a prompt or a chat in it.
var errNeedsRecords = errors.New("the corpus needs records")

// A builder tokenises files into a corpus. Documents are joined into one
// stream, unless there are prompts or chats: those are a record each, and
// documents among them are cut into records too.
type builder struct {
	tokenizer *tokenizer.Tokenizer
	template  *chat.Template // opened for the first chat
	format    records.Format // Masked if the corpus is records
	v1        bool           // as in Options

	body, index spool
	summary
	cut, tooLong, unanswered int64 // records
	longest                  int   // tokens in an example, before it is cut
	report                   report

	window  []int32 // the part of a document that is in no record yet
	scratch []byte
}

// build tokenises files, into the cache's entry if the result is large.
func build(ctx context.Context, o Options, files []file, entry string) (*corpus, error) {
	attempt := func(masked bool) (*corpus, error) {
		b := &builder{tokenizer: o.Tokenizer.WithChatTemplate(o.template()), v1: o.v1, format: records.Format{Vocab: o.Vocab, Context: o.Context, Masked: masked}}
		defer b.close()
		if err := b.readAll(newMeter(ctx, o.Progress, files), files); err != nil {
			return nil, err
		}
		return seal(b.summary, &b.body, &b.index, entry)
	}
	c, err := attempt(o.Unpacked)
	if errors.Is(err, errNeedsRecords) {
		return attempt(true)
	}
	return c, err
}

func (b *builder) close() {
	b.body.discard()
	b.index.discard()
	if b.template != nil {
		b.template.Close()
	}
}

func (b *builder) readAll(m *meter, files []file) (err error) {
	for _, f := range files {
		switch f.kind {
		case kindJSON:
			err = f.read(m, func(r *bufio.Reader) error { return b.readRows(r, f.path) })
		case kindParquet:
			err = b.readParquet(m, f)
		case kindCSV:
			err = b.readSheetRows(m, f)
		case kindTokens:
			err = errors.Join(readTokenFile(m, f, b.addTokens), b.endDocument())
		default:
			err = b.readText(m, f, len(files) > 1)
		}
		if err != nil {
			return err
		}
	}
	m.finish()
	b.Rows = b.report.rows
	b.Notes, b.Warnings = b.report.sentences()
	if b.format.Masked {
		return b.finishRecords(describe(files))
	}
	if b.Tokens == 0 && b.Notes != nil {
		return fmt.Errorf("%s has nothing to learn from: %s", describe(files), strings.Join(b.Notes, "; "))
	}
	return nil
}

// readText adds a plain text. One among several is marked as a document.
func (b *builder) readText(m *meter, f file, marked bool) error {
	return f.read(m, func(stored *bufio.Reader) (err error) {
		if marked {
			err = b.addTokens(b.tokenizer.Prefix())
		}
		if err == nil {
			err = b.tokenizer.EncodeReader(unixLines(asUTF8(stored)), b.addTokens)
		}
		if err == nil && marked && b.tokenizer.EOS() >= 0 {
			err = b.addTokens([]int32{b.tokenizer.EOS()})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
		return b.endDocument()
	})
}

// addDocument adds a row's text. Without an EOS, a line end closes it.
func (b *builder) addDocument(text string) error {
	if text == "" {
		return nil
	}
	eos := b.tokenizer.EOS()
	if eos < 0 && text[len(text)-1] != '\n' {
		text += "\n"
	}
	ids := append(b.tokenizer.Prefix(), b.tokenizer.Encode(text)...)
	if eos >= 0 && (len(ids) == 0 || ids[len(ids)-1] != eos) {
		ids = append(ids, eos)
	}
	if err := b.addTokens(ids); err != nil {
		return err
	}
	return b.endDocument()
}

// addTokens adds the next part of a document.
func (b *builder) addTokens(ids []int32) error {
	if !b.format.Masked {
		return b.write(ids, nil)
	}
	b.window = append(b.window, ids...)
	rest := b.window
	for ; len(rest) > b.format.Context; rest = rest[b.format.Context:] {
		if err := b.write(rest[:b.format.Context+1], nil); err != nil {
			return err
		}
	}
	b.window = append(b.window[:0], rest...)
	return nil
}

func (b *builder) endDocument() error {
	last := b.window
	b.window = b.window[:0]
	if len(last) < 2 {
		return nil
	}
	return b.write(last, nil)
}

// addExample adds a record, keeping the start of one that is too long.
func (b *builder) addExample(e chat.Example) error {
	n := min(len(e.Tokens), b.format.Context+1)
	b.longest = max(b.longest, len(e.Tokens))
	scored := n > 1 && slices.Contains(e.Scored[1:n], true)
	switch {
	case !b.format.Masked:
		return errNeedsRecords
	case !scored && slices.Contains(e.Scored[n:], true):
		b.tooLong++
		return nil
	case !scored:
		b.unanswered++
		return nil
	case n < len(e.Tokens):
		b.cut++
	}
	return b.write(e.Tokens[:n], e.Scored)
}

// write adds ids to the stream, or as a record. A nil scored means all of them.
func (b *builder) write(ids []int32, scored []bool) error {
	if i := slices.IndexFunc(ids, func(id int32) bool { return uint32(id) >= uint32(b.format.Vocab) }); i >= 0 {
		return fmt.Errorf("it has token %d, and the model's vocabulary has only %d; give the model and --tokenizer that belong to this data",
			uint32(ids[i]), b.format.Vocab)
	}
	b.Tokens += int64(len(ids))
	b.scratch = records.AppendTokens(b.scratch[:0], ids, b.format.TokenBytes())
	if b.format.Masked {
		b.Records++
		b.scratch = records.AppendMask(b.scratch, len(ids), func(i int) bool { return scored == nil || scored[i] })
		if err := b.markOffset(); err != nil {
			return err
		}
	}
	_, err := b.body.Write(b.scratch)
	return err
}

func (b *builder) markOffset() error { return binary.Write(&b.index, binary.LittleEndian, b.body.size) }

func (b *builder) finishRecords(name string) error {
	switch {
	case b.Records == 0 && b.tooLong > 0:
		return fmt.Errorf("%s: every prompt fills the context of %d tokens before its answer begins; give a larger --context, such as %d for the longest row", name, b.format.Context, b.longest)
	case b.Records == 0:
		reasons := slices.Concat([]string{"no row has a completion or an assistant's turn to learn from"}, b.Notes, b.Warnings)
		return fmt.Errorf("%s: %s; add the answers", name, strings.Join(reasons, "; "))
	}
	note := func(count int64, what string, args ...any) {
		if count > 0 {
			b.Notes = append(b.Notes, fmt.Sprintf("%d of %d records %s", count, b.Records+b.tooLong+b.unanswered, fmt.Sprintf(what, args...)))
		}
	}
	note(b.cut, "cut to the context of %d tokens; --context %d keeps all", b.format.Context, b.longest)
	note(b.tooLong, "left out: cut to the context of %d tokens, nothing of the answer remains; --context %d keeps all", b.format.Context, b.longest)
	note(b.unanswered, "left out: no completion or assistant's turn")
	b.Chats = b.template != nil
	if b.Chats && strings.Contains(b.tokenizer.ChatTemplate(), "strftime_now") {
		b.Notes = append(b.Notes, "where the chat template asks for today's date it gets "+chat.TrainingDate.Format("2 January 2006")+", so that samples do not change overnight")
	}
	return b.markOffset()
}
