package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"github.com/swarm/swarm/internal/watch/status"
)

//go:embed page
var pageFiles embed.FS

// Each page is one file, cut where it holds its data.
var (
	runPage     = sync.OnceValues(func() (string, string) { return assemble("run") })
	comparePage = sync.OnceValues(func() (string, string) { return assemble("compare") })
)

// assemble joins the common files and those of one page's folder. The page's policy lets
// nothing run or load but the inlined script and style.
func assemble(name string) (before, after string) {
	own := "page/" + name + "/"
	style := joinFiles("page/common/style.css", own+"*.css", "page/common/print.css")
	script := joinFiles("page/common/*.js", own+"*.js")
	policy := fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; connect-src 'self'; img-src data:; style-src %s; script-src %s",
		hashSource(style), hashSource(script))
	head := strings.NewReplacer(
		"{{policy}}", policy, "<style></style>", "<style>"+style+"</style>", "<script></script>", "<script>"+script+"</script>",
	).Replace(joinFiles("page/common/head.html"))
	html := strings.NewReplacer(
		"{{head}}", head, "{{logo}}", joinFiles("page/common/logo.html"), "{{theme}}", joinFiles("page/common/theme.html"),
	).Replace(joinFiles(own + "index.html"))
	before, after, _ = strings.Cut(html, "{{status}}")
	return before, after
}

// joinFiles joins embedded files, those of each pattern in the order of their names. Browsers
// drop carriage returns before hashing, so a Windows checkout's are dropped here.
func joinFiles(patterns ...string) string {
	var joined strings.Builder
	for _, pattern := range patterns {
		names, _ := fs.Glob(pageFiles, pattern)
		for _, name := range names {
			data, _ := pageFiles.ReadFile(name)
			joined.Write(data)
		}
	}
	return strings.ReplaceAll(joined.String(), "\r", "")
}

func hashSource(s string) string {
	sum := sha256.Sum256([]byte(s))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter, _ *http.Request) {
	before, after := runPage()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprint(w, before+"null"+after)
}

// WriteReport writes the dashboard's view of run as a page that needs no server.
func WriteReport(w io.Writer, run *status.Run) error { return writePage(w, runPage, newDocument(run)) }

// A Compared is one run on a page that compares several.
type Compared struct {
	Name     string    `json:"name"`
	State    string    `json:"state"`
	Settings []Setting `json:"settings"`

	// Yardstick is the same for runs whose losses measure the same thing.
	Yardstick string `json:"yardstick"`

	Step int64 `json:"step"`
	status.Elapsed
	Bytes int64 `json:"bytes"` // on workers' links; 0 if that is not known

	Curve       []status.Point      `json:"curve"`
	First       *status.Evaluation  `json:"first_evaluation,omitempty"`
	Evaluations []status.Evaluation `json:"evaluations"`
}

// A Setting is named as its flag is, if it has one.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// WriteComparison writes a page that puts runs side by side, and needs no server.
func WriteComparison(w io.Writer, runs []Compared) error { return writePage(w, comparePage, runs) }

func writePage(w io.Writer, page func() (before, after string), data any) error {
	encoded, err := json.Marshal(data) // It escapes '<', so no name can end the element that holds it.
	if err != nil {
		return fmt.Errorf("encoding the report: %w", err)
	}
	before, after := page()
	_, err = fmt.Fprintf(w, "%s%s%s", before, encoded, after)
	return err
}
