package export

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

const modelfileName = "Modelfile"

// modelfile returns the Modelfile for a GGUF file of that name in the same folder.
func (d dialogue) modelfile(weights string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "FROM \"./%s\"\n\nTEMPLATE \"\"\"%s\"\"\"\n\n", weights, d.template)
	for _, stop := range d.stops {
		fmt.Fprintf(&b, "PARAMETER stop \"%s\"\n", stop)
	}
	b.WriteString("\n# Sample as swarm chat does.\nPARAMETER temperature 0.8\nPARAMETER top_p 0.95\nPARAMETER repeat_penalty 1\n")
	return b.String()
}

// quotable reports whether a text stays itself between a Modelfile's quotation marks, which have no escapes.
func quotable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r == '"' || !strconv.IsPrint(r) && r != '\n' })
}

var notInName = regexp.MustCompile(`[^a-z0-9_]+`)

// ollamaName makes a model's name of a file's.
func ollamaName(path string) string {
	const maxLength = 80
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gguf")
	name = strings.Trim(notInName.ReplaceAllString(name, "-"), "-")
	if name == "" {
		return "model"
	}
	return name[:min(len(name), maxLength)]
}

// writeModelfile keeps a different Modelfile that is there already under a numbered
// name, since it may have been edited, or belong to another model.
func writeModelfile(path, text string, log zerolog.Logger) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return atomicfile.WriteBytes(path, 0o644, []byte(text))
	} else if err != nil {
		return err
	}
	if info.Mode().IsRegular() && info.Size() == int64(len(text)) {
		if old, err := os.ReadFile(path); err != nil || string(old) == text {
			return err
		}
	}
	kept := path
	for n := 1; err == nil; n++ {
		kept = fmt.Sprintf("%s.%d", path, n)
		_, err = os.Lstat(kept)
	}
	if err := os.Rename(path, kept); err != nil {
		return err
	}
	log.Info().Msgf("the Modelfile that was there is kept as %s", kept)
	return atomicfile.WriteBytes(path, 0o644, []byte(text))
}
