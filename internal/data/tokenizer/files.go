package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

// The files of a Hugging Face tokenizer.
const (
	tokenizerFile = "tokenizer.json"
	configFile    = "tokenizer_config.json"
	specialsFile  = "special_tokens_map.json"
	templateFile  = "chat_template.jinja"
)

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

// Save writes into dir the files that transformers' AutoTokenizer loads.
func (t *Tokenizer) Save(dir string) (err error) {
	files := map[string][]byte{}
	maps.Copy(files, t.files)
	if files[tokenizerFile] == nil {
		files[tokenizerFile], err = bytesJSON()
		if err != nil {
			return err
		}
	}
	if files[configFile] == nil {
		// This class uses tokenizer.json as it is, where a model's own would rebuild it.
		config := map[string]any{"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": false}
		for role, text := range t.names {
			config[role] = text
		}
		files[configFile], err = json.MarshalIndent(config, "", "  ")
		if err != nil {
			return err
		}
	}
	if t.template != "" {
		files[templateFile] = []byte(t.template)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, data := range files {
		if err := atomicfile.WriteBytes(filepath.Join(dir, name), 0o644, data); err != nil {
			return err
		}
	}
	return nil
}
