package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files of a Hugging Face tokenizer.
const (
	tokenizerFile = "tokenizer.json"
	configFile    = "tokenizer_config.json"
	specialsFile  = "special_tokens_map.json"
	templateFile  = "chat_template.jinja"

	templatesFolder = "additional_chat_templates" // NAME.jinja for each template but the default
)

// otherFiles hold the same tokenizer for other programs. They are saved as they were read.
var otherFiles = []string{"tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json", "tekken.json", "chat_template.json"}

// maxTemplates bounds the templates beside the default one. Models have one or two.
const maxTemplates = 64

// Owns reports whether a file of a model's folder belongs to its tokenizer.
func Owns(name string) bool {
	return slices.Contains([]string{tokenizerFile, configFile, specialsFile, templateFile, templatesFolder}, name) || slices.Contains(otherFiles, name)
}

// Load reads a tokenizer.json, or the folder that holds one. The files beside
// it name the special tokens and hold the chat template. If there is no such
// file, the error is [fs.ErrNotExist].
func Load(path string) (*Tokenizer, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, tokenizerFile)
	}
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; give a tokenizer.json or a model folder that has one (transformers' save_pretrained writes it)", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	t, ids, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t.files = map[string][]byte{tokenizerFile: data}
	if filepath.Base(path) == tokenizerFile {
		if err := t.readBeside(filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	t.bos = t.nameToken(ids, "bos_token", "<s>", "<|begin_of_text|>", "<bos>")
	t.eos = t.nameToken(ids, "eos_token", "</s>", "<|end_of_text|>", "<|endoftext|>", "<eos>", "<|im_end|>")
	return t, nil
}

func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (info.Size() > maxFileBytes || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB, as a tokenizer's must be", path, maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// readBeside reads the optional files. A later one overrides an earlier one.
func (t *Tokenizer) readBeside(dir string) error {
	t.names = map[string]string{}
	for _, name := range []string{specialsFile, configFile, templateFile} {
		path := filepath.Join(dir, name)
		data, err := readFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return err
		case name == templateFile:
			t.template = string(data)
			continue
		}
		var config map[string]any
		if err := json.Unmarshal(data, &config); err != nil {
			return fmt.Errorf("%s is damaged (%w); download it again", path, err)
		}
		t.files[name] = data
		t.readConfig(config)
	}
	return t.readOthers(dir)
}

// readOthers reads the files that are only kept for Save.
func (t *Tokenizer) readOthers(dir string) error {
	names := slices.Clone(otherFiles)
	templates, _ := fs.Glob(os.DirFS(dir), templatesFolder+"/*.jinja") // The pattern is well formed.
	if len(templates) > maxTemplates {
		return fmt.Errorf("%s holds more than %d templates", filepath.Join(dir, templatesFolder), maxTemplates)
	}
	for _, name := range append(names, templates...) {
		data, err := readFile(filepath.Join(dir, name))
		if err == nil {
			t.files[name] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (t *Tokenizer) readConfig(config map[string]any) {
	for key, value := range config {
		if token, ok := value.(map[string]any); ok {
			value = token["content"]
		}
		if text, ok := value.(string); ok && strings.HasSuffix(key, "_token") {
			t.names[key] = text
		}
	}
	switch template := config["chat_template"].(type) {
	case string:
		t.template = template
	case []any:
		for _, each := range template {
			if named, _ := each.(map[string]any); named["name"] == "default" {
				t.template, _ = named["template"].(string)
			}
		}
	}
}

// nameToken returns the id of the token that has a role, or -1. Where no file
// names one, a special token with a usual spelling takes the role.
func (t *Tokenizer) nameToken(ids map[string]int32, role string, usual ...string) int32 {
	if id, ok := ids[t.names[role]]; ok {
		return id
	}
	for _, text := range usual {
		if id, ok := ids[text]; ok && t.special[id] {
			if t.names == nil {
				t.names = map[string]string{}
			}
			t.names[role] = text
			return id
		}
	}
	return -1
}
