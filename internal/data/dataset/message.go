package dataset

import (
	"fmt"
	"strconv"
	"strings"
)

// describe names some files in a message.
func describe(files []file) string {
	switch len(files) {
	case 1:
		return files[0].path
	case 2:
		return files[0].path + " and " + files[1].path
	}
	return fmt.Sprintf("%s and %d other files", files[0].path, len(files)-1)
}

// clip shortens a user's value for a message.
func clip(s string) string {
	const most = 40
	if runes := []rune(s[:min(len(s), 4*most+1)]); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return s
}

// listSome quotes the first few names for a message.
func listSome(names []string) string {
	const most = 12
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, strconv.Quote(clip(name)))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}

// counted writes "1 row" or "2 rows".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
