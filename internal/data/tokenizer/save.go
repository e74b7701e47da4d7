package tokenizer

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/swarm/swarm/internal/store/atomicfile"
)

// Save writes into dir the files that transformers' AutoTokenizer loads, and any
// others that the tokenizer came with.
func (t *Tokenizer) Save(dir string) (err error) {
	files := map[string][]byte{}
	maps.Copy(files, t.files)
	if files[tokenizerFile] == nil {
		files[tokenizerFile], err = bytesJSON()
		if err != nil {
			return err
		}
	}
	config, err := t.config()
	if err != nil {
		return err
	}
	if t.template != "" {
		t.addTemplates(files, config)
	}
	files[configFile], err = json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := atomicfile.WriteBytes(path, 0o644, data); err != nil {
			return err
		}
	}
	return nil
}

// config returns tokenizer_config.json's keys. Those that were read keep their text.
func (t *Tokenizer) config() (map[string]any, error) {
	config := map[string]any{}
	if t.files[configFile] == nil {
		// This class uses tokenizer.json as it is, where a model's own would rebuild it.
		config["tokenizer_class"], config["clean_up_tokenization_spaces"] = "PreTrainedTokenizerFast", false
		for role, text := range t.names {
			config[role] = text
		}
		return config, nil
	}
	var read map[string]json.RawMessage
	err := json.Unmarshal(t.files[configFile], &read)
	for key, value := range read {
		config[key] = value
	}
	return config, err
}

// A namedTemplate is an item of a tokenizer_config.json whose chat_template is a list.
type namedTemplate struct {
	Name     string `json:"name"`
	Template string `json:"template"`
}

// templateName matches the names that are safe as those of files.
var templateName = regexp.MustCompile(`^[\w-]{1,64}$`)

// addTemplates puts the chat templates in both of their places. transformers prefers
// the files, and its older versions and many other programs read only the config.
func (t *Tokenizer) addTemplates(files map[string][]byte, config map[string]any) {
	var others []namedTemplate
	text, _ := config["chat_template"].(json.RawMessage)
	_ = json.Unmarshal(text, &others) // Anything but a list holds no others.
	others = slices.DeleteFunc(others, func(n namedTemplate) bool { return n.Name == "default" })

	files[templateFile], config["chat_template"] = []byte(t.template), t.template
	if len(others) > 0 {
		config["chat_template"] = append([]namedTemplate{{"default", t.template}}, others...)
	}
	for _, n := range others[:min(len(others), maxTemplates)] {
		if name := templatesFolder + "/" + n.Name + ".jinja"; templateName.MatchString(n.Name) && files[name] == nil {
			files[name] = []byte(n.Template)
		}
	}
}
