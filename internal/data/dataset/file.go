package dataset

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"github.com/swarm/swarm/internal/data/jsonrow"
)

// kind is a file's format.
type kind uint8

const (
	kindUnknown kind = iota // binary, and none of the others
	kindText
	kindJSON
	kindParquet
	kindTokens
	kindImages
	kindLabels
	kindCSV
)

func (k kind) isTable() bool { return k == kindImages || k == kindLabels || k == kindCSV }

// hasRows reports whether a language model reads the format row by row.
func (k kind) hasRows() bool { return k == kindJSON || k == kindParquet || k == kindCSV }

// A file is one data file, maybe gzipped.
type file struct {
	path    string
	name    string // lower case, relative to the folder given, without ".gz"
	size    int64  // as stored
	kind    kind
	content []byte // if not nil, read instead of path

	// startsAsRows says that the file, whatever its name, begins with JSON rows that swarm can read.
	startsAsRows bool

	isARFF bool // The file is Weka's or OpenML's, and is read as if it were CSV.

	// textHeader is set for a CSV file whose columns a language model can read.
	textHeader *textHeader
}

// read calls use with the file's content, and reports its progress to m.
func (f file) read(m *meter, use func(*bufio.Reader) error) error {
	var stored io.Reader = bytes.NewReader(f.content)
	if f.content == nil {
		opened, err := os.Open(f.path)
		if err != nil {
			return fmt.Errorf("%w; check the file's permissions", err)
		}
		defer opened.Close()
		stored = opened
	}
	r := bufio.NewReader(metered{stored, m})
	if magic, _ := r.Peek(3); string(magic) != "\x1f\x8b\x08" {
		return use(r)
	}
	unzipped, err := gzip.NewReader(r)
	if err == nil {
		err = use(bufio.NewReader(unzipped))
	}
	if errors.As(err, new(flate.CorruptInputError)) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		return fmt.Errorf("%s is a damaged or unfinished gzip file; download or compress it again", f.path)
	}
	return err
}

// rowKeyV1 matches the start of a JSON file that the first release took for rows.
var rowKeyV1 = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^[\s\[]*\{.*"(text|prompt|completion|messages|conversations)"\s*:`)
})

// startsAsRows reports whether the first JSON object in head has the keys of a row. head may
// end in the middle of that object. The keys of a lone object must be beyond doubt, since
// most JSON files that are not lists are settings.
func startsAsRows(head []byte) bool {
	object := bytes.TrimLeft(head, "[ \t\r\n")
	d := json.NewDecoder(bytes.NewReader(object))
	if token, _ := d.Token(); token != json.Delim('{') {
		return false
	}
	var keys []string
	for d.More() {
		key, err := d.Token()
		if err != nil {
			break
		}
		keys = append(keys, fmt.Sprint(key))
		if d.Decode(new(json.RawMessage)) != nil {
			return slices.ContainsFunc(keys, jsonrow.IsKey) || wrapperKey(keys) != "" && rowKeyV1().Match(head)
		}
	}
	_, _ = d.Token() // This is the closing brace.
	isOneOfMany := d.More() || bytes.Contains(head[:len(head)-len(object)], []byte("["))
	return jsonrow.AreChats(keys) || isOneOfMany && (jsonrow.CanRead(keys) || startsWithMessage().Match(head))
}

// identify sets f.kind from the file's first bytes and its name.
func (f *file) identify(ctx context.Context) error {
	return f.read(&meter{ctx: ctx}, func(r *bufio.Reader) error {
		head, err := r.Peek(r.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		has := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
		text, _ := io.ReadAll(asUTF8(bytes.NewReader(head)))
		binary := bytes.IndexByte(text, 0) >= 0
		f.startsAsRows = !binary && startsAsRows(text)
		switch ext := filepath.Ext(f.name); {
		case has("version https://git-lfs"):
			return fmt.Errorf("%s is a Git LFS pointer, not the data; fetch it with 'git lfs pull'", f.path)
		case ext == ".bin" || isLLMC(head):
			f.kind = kindTokens
		case has(idxImages):
			f.kind = kindImages
		case has(idxLabels):
			f.kind = kindLabels
		case ext == ".parquet" || has("PAR1") && binary:
			f.kind = kindParquet
		case ext == ".arff" || ext == ".csv" && startsAsARFF().Match(text):
			f.kind, f.isARFF = kindCSV, true
		case ext == ".csv" || ext == ".tsv":
			f.kind, f.textHeader = kindCSV, findTextHeader(text)
		case ext == ".jsonl" || ext == ".ndjson" || ext == ".json" && rowKeyV1().Match(text):
			f.kind = kindJSON
		case ext == ".txt" || !binary:
			f.kind = kindText
		}
		return nil
	})
}

func fileName(relative string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.ToSlash(relative)), ".gz")
}
