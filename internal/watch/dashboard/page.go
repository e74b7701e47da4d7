package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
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

// page is the dashboard as one file, cut where a report holds its status. Its
// policy lets nothing run or load but the inlined script and style.
var page = sync.OnceValues(func() (before, after string) {
	style, script := joinFiles("page/*.css"), joinFiles("page/*.js")
	policy := fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; connect-src 'self'; img-src data:; style-src %s; script-src %s",
		hashSource(style), hashSource(script))
	html := strings.NewReplacer(
		"{{policy}}", policy,
		"<style></style>", "<style>"+style+"</style>",
		"<script></script>", "<script>"+script+"</script>",
	).Replace(joinFiles("page/index.html"))
	before, after, _ = strings.Cut(html, "{{status}}")
	return before, after
})

// joinFiles joins embedded files in the order of their names. Browsers drop
// carriage returns before hashing, so a Windows checkout's are dropped here.
func joinFiles(pattern string) string {
	var joined strings.Builder
	names, _ := fs.Glob(pageFiles, pattern)
	for _, name := range names {
		data, _ := pageFiles.ReadFile(name)
		joined.Write(data)
	}
	return strings.ReplaceAll(joined.String(), "\r", "")
}

func hashSource(s string) string {
	sum := sha256.Sum256([]byte(s))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func servePage(w http.ResponseWriter, _ *http.Request) {
	before, after := page()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprint(w, before+"null"+after)
}

// WriteReport writes the dashboard's view of run as a page that needs no server.
func WriteReport(w io.Writer, run *status.Run) error {
	encoded, err := Encode(run) // escapes '<', so no name can end the element that holds it
	if err != nil {
		return fmt.Errorf("encoding the report: %w", err)
	}
	before, after := page()
	_, err = fmt.Fprintf(w, "%s%s%s", before, encoded, after)
	return err
}
