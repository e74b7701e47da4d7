package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// choice is a flag that takes one of a few words, in any letter case.
type choice struct {
	value *string
	words []string
}

func oneOf(value *string, words ...string) choice { return choice{value, words} }

func withDefault(value *string, fallback string) *string {
	*value = fallback
	return value
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.words, "|") }

func (c choice) Set(s string) error {
	s = strings.ToLower(s)
	if !slices.Contains(c.words, s) {
		return fmt.Errorf("choose one of %s", strings.Join(c.words, ", "))
	}
	*c.value = s
	return nil
}

// byteSize is a flag such as 512MiB or 2GB.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	return strconv.FormatInt(int64(*b), 10)
}

func (b *byteSize) Set(s string) error {
	n, err := humanize.ParseBytes(s)
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size; write it like 512MiB or 2GB", s)
	}
	*b = byteSize(n)
	return nil
}

// cacheSize is a byteSize for a setting whose zero value is its default, so 0 is stored as -1.
type cacheSize int64

func (c *cacheSize) Type() string   { return "size" }
func (c *cacheSize) String() string { return strconv.FormatInt(max(int64(*c), 0), 10) }

func (c *cacheSize) Set(s string) error {
	err := (*byteSize)(c).Set(s)
	if err == nil && *c == 0 {
		*c = -1
	}
	return err
}

// tokenFlags are the two ways to give a command the join token.
type tokenFlags struct{ token, file string }

func (t *tokenFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.token, "token", "", "the join token that the coordinator printed")
	cmd.Flags().StringVar(&t.file, "token-file", "", "a `file` that holds the join token")
}

// read returns the token, or "" if neither flag was given.
func (t *tokenFlags) read() (string, error) {
	if t.token != "" || t.file == "" {
		return strings.TrimSpace(t.token), nil
	}
	data, err := os.ReadFile(t.file)
	if err != nil {
		return "", fmt.Errorf("reading --token-file: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

// refuseZero refuses a zero given for flags whose zero value means "the default".
func refuseZero(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if f := cmd.Flags().Lookup(name); f != nil && f.Changed && (f.Value.String() == "0" || f.Value.String() == "0s") {
			return usagef("--%s is 0; give more than that, or leave it out", name)
		}
	}
	return nil
}
