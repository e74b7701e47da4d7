// Package tokenizertest makes a small tokenizer for tests that run without Python.
package tokenizertest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// Ids below 256 are bytes. These are the others.
const (
	AB      = 256 + iota // "ab", the only merge
	BOS                  // <s>
	EOS                  // </s>
	IMStart              // <|im_start|>
	IMEnd                // <|im_end|>
)

// New returns a byte-level tokenizer that puts BOS before a text.
func New(tb testing.TB) *tokenizer.Tokenizer {
	tb.Helper()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	dir := tb.TempDir()
	path := filepath.Join(dir, "tokenizer.json")
	check(tokenizer.Bytes().Save(dir))
	data, err := os.ReadFile(path)
	check(err)
	var file map[string]any
	check(json.Unmarshal(data, &file))

	model := file["model"].(map[string]any)
	model["vocab"].(map[string]any)["ab"], model["merges"] = AB, []string{"a b"}
	var added []any
	for i, text := range []string{"<s>", "</s>", "<|im_start|>", "<|im_end|>"} {
		added = append(added, map[string]any{"id": BOS + i, "content": text, "special": true})
	}
	file["added_tokens"] = added
	file["post_processor"] = json.RawMessage(`{"type": "TemplateProcessing",
		"single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}], "special_tokens": {"<s>": {"ids": [257]}}}`)

	data, err = json.Marshal(file)
	check(err)
	check(os.WriteFile(path, data, 0o644))
	tok, err := tokenizer.Load(dir)
	check(err)
	return tok
}
