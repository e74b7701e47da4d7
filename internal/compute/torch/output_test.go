package torch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestOutput(t *testing.T) {
	printed, log := newLog()
	o := &output{log: log.Level(zerolog.ErrorLevel)}
	long := strings.Repeat("x", maxOutputLine)
	for _, text := range []string{"one\r", "\n\ntw", "o\n 1%\r50%\rdone\n", long + "y\n", "no end"} {
		fmt.Fprint(o, text)
	}
	o.flush()
	var got []string
	for len(printed) > 0 {
		got = append(got, <-printed)
	}
	if want := []string{"one", "two", "done", long, "y", "no end"}; !slices.Equal(got, want) {
		t.Errorf("got %.20q, want %.20q", got, want)
	}

	fmt.Fprint(o, strings.Repeat("line\n", 100)+"last\n")
	if got, want := o.recent(), strings.Repeat("line\n", recentLines-1)+"last"; got != want {
		t.Errorf("got recent lines %q, want %q", got, want)
	}
}
