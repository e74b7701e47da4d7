package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxConfigBytes = 1 << 20

// readConfig returns a file's tables by command name, and its top under "". It
// checks every key, whichever command is running.
func readConfig(path string, commands []*cobra.Command) (map[string]layer, error) {
	top, err := readTOML(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, cmd := range commands {
		names = append(names, cmd.Name())
	}
	layers := map[string]layer{}
	for _, key := range slices.Sorted(maps.Keys(top)) {
		table, ok := top[key].(map[string]any)
		if !ok {
			continue
		}
		i := slices.Index(names, key)
		if i < 0 {
			return nil, fmt.Errorf("%s: table %q is not named after a command%s", path, key, suggestion(key, names))
		}
		layers[key], err = tableLayer(table, fmt.Sprintf("%s, [%s]", path, key), flagNames(commands[i]))
		if err != nil {
			return nil, err
		}
		delete(top, key)
	}
	layers[""], err = tableLayer(top, path, flagNames(commands...))
	return layers, err
}

func readTOML(path string) (map[string]any, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading --config: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxConfigBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading --config: %w", err)
	}
	if len(text) > maxConfigBytes {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB; --config takes a TOML file of settings", path)
	}
	var top map[string]any
	err = toml.Unmarshal(text, &top)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		return nil, fmt.Errorf(`%s, line %d, column %d: %w; settings look like steps = 100, model = "mlp" or out = 'C:\runs'`, path, line, column, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return top, nil
}

// tableLayer checks a table's keys against the known flags.
func tableLayer(table map[string]any, where string, known []string) (layer, error) {
	settings := layer{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		name := strings.ReplaceAll(key, "_", "-")
		if name == "config" {
			return nil, fmt.Errorf("%s: one configuration file cannot name another", where)
		}
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: unknown key %q%s", where, key, suggestion(name, known))
		}
		if _, twice := settings[name]; twice {
			return nil, fmt.Errorf("%s: %s and %s are the same key; keep one", where, name, key)
		}
		settings[name] = setting{table[key], where + ", " + key}
	}
	return settings, nil
}

func suggestion(word string, known []string) string {
	if near := nearest(word, known); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}

// nearest returns the known word that word is most likely a slip for, or "".
func nearest(word string, known []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word), 3+len(word)/8)
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(word, candidate)
		if len(word) >= 4 && strings.HasPrefix(candidate, word) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
