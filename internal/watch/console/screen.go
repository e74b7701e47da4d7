package console

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mattn/go-colorable"
	"golang.org/x/term"
)

// Redraw replaces the screen with as much of text as fits its height.
func Redraw(screen *os.File, text string) error {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.SplitAfter(text, "\n")
	if width, height, err := term.GetSize(int(screen.Fd())); err == nil && width > 0 {
		for i, line := range lines {
			height -= 1 + len([]rune(line))/width
			if height < 2 && i < len(lines)-1 {
				lines = append(lines[:i], fmt.Sprintf("(%d more lines)\n", len(lines)-1-i))
				break
			}
		}
	}
	_, err := io.WriteString(colorable.NewColorable(screen), home+clearLine+strings.Join(lines, clearLine)+clearBelow)
	return err
}
