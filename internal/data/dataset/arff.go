package dataset

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
)

var (
	startsAsARFF  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^(\s|%.*)*@relation\s`) })
	arffAttribute = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)`) })
	arffQuoted    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`) })
)

// An arffReader gives an ARFF file as CSV, line for line. The header stands where "@data" did.
type arffReader struct {
	lines   *bufio.Scanner
	names   []string
	inData  bool
	pending strings.Reader
}

func newARFFReader(r io.Reader) *arffReader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxRowBytes)
	return &arffReader{lines: lines}
}

func (a *arffReader) Read(p []byte) (int, error) {
	for a.pending.Len() == 0 {
		if !a.lines.Scan() {
			if errors.Is(a.lines.Err(), bufio.ErrTooLong) {
				return 0, errLongRow
			}
			return 0, cmp.Or(a.lines.Err(), io.EOF)
		}
		line := strings.TrimSpace(a.lines.Text())
		switch {
		case strings.HasPrefix(line, "%"):
			line = ""
		case a.inData && strings.HasPrefix(line, "{"):
			return 0, errors.New("its rows are in ARFF's sparse form; save it as CSV")
		case a.inData:
		case strings.EqualFold(line, "@data"):
			line, a.inData = strings.Join(a.names, ","), true
		default:
			if found := arffAttribute().FindStringSubmatch(line); found != nil && len(a.names) <= maxColumns {
				a.names = append(a.names, found[1])
			}
			line = ""
		}
		a.pending.Reset(arffQuoted().ReplaceAllStringFunc(line, asCSVCell) + "\n")
	}
	return a.pending.Read(p)
}

var arffEscapes = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `""`, `"`, `""`)

func asCSVCell(quoted string) string { return `"` + arffEscapes.Replace(quoted[1:len(quoted)-1]) + `"` }
