package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const shapeConfig = `{"model_type": "llama", "vocab_size": 256, "hidden_size": 16, "intermediate_size": 16,
	"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16}`

// snapshot is a model's folder in Hugging Face's cache.
const snapshot = "hub/models--o--m/snapshots/c0ffee/"

// A download is files by their path. One whose content begins with "-> " is a link.
type download map[string]string

// folder writes the files beside a config.json, and returns the model's folder.
func (d download) folder(t *testing.T) string {
	root := t.TempDir()
	write := func(name, content string) {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	cached := false
	for name, content := range d {
		write(name, content)
		cached = cached || strings.HasPrefix(name, "hub/")
	}
	if !cached {
		write("config.json", shapeConfig)
		return root
	}
	write("hub/models--o--m/blobs/c0", shapeConfig)
	write(snapshot+"config.json", "-> ../../blobs/c0")
	return filepath.Join(root, snapshot)
}

func trainFolder(t *testing.T, folder string) *process {
	return start(t, "local", "--model", folder, "--data", demoText(t), "--workers", "1", "--steps", "1", "--eval-samples", "2")
}

func TestBrokenDownloadsAreRefused(t *testing.T) {
	const state = ".cache/huggingface/download/"
	for cause, d := range map[string]download{
		"ab.cd.incomplete":            {state + "ab.cd.incomplete": "x"},
		"model.safetensors.lock":      {state + "model.safetensors.lock": ""},
		"blobs/ab.incomplete":         {"hub/models--o--m/blobs/ab.incomplete": "x"},
		"ab.lock":                     {"hub/.locks/models--o--m/ab.lock": ""},
		"is a link to ../../blobs/ab": {snapshot + "model.safetensors": "-> ../../blobs/ab"},
		"is a link to ../../blobs/cd": {snapshot + "tokenizer.json": "-> ../../blobs/cd"},
		"model.safetensors.part":      {"model.safetensors.part": "x"},
		"Unconfirmed 1.crdownload":    {"Unconfirmed 1.crdownload": "x"},
		"weights.aria2":               {"weights.aria2": "x"},
		"ab.tmp":                      {"ab.tmp": "x"},
		".model.safetensors.Ab12Cd":   {".model.safetensors.Ab12Cd": "x"},
		"lfs/incomplete/ab":           {".git/lfs/incomplete/ab": "x"},
		"._____temp":                  {"._____temp/model.safetensors": "x"},
		"git lfs pull":                {"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"},
		"cut short":                   {"model.safetensors": ""},
		"cut short; download":         {"model.safetensors": "\xff\x00\x00\x00\x00\x00\x00\x00{"},
		"lists the shard":             {"model.safetensors.index.json": `{"weight_map": {"w": "model-00001-of-00002.safetensors"}}`},
		"pytorch_model.bin":           {"pytorch_model.bin.index.json": "{}"},
	} {
		p := trainFolder(t, d.folder(t))
		if code := p.exitCode(); code != 1 || !strings.Contains(p.output.String(), cause) {
			t.Errorf("%q ended with status %d, and should have been refused for %q", d, code, cause)
		}
	}
}

func TestAShapeTrainsFromScratchWithAWarning(t *testing.T) {
	const state = ".cache/huggingface/download/"
	for kind, d := range map[string]download{
		"written by hand":      nil,
		"downloaded alone":     {state + "config.json.lock": "", state + "config.json.metadata": "c0ffee"},
		"alone in the cache":   {"hub/.locks/models--o--m/c0.lock": ""},
		"with weights deleted": {state + "model.safetensors.lock": "", state + "model.safetensors.metadata": "c0ffee"},
	} {
		if output := trainFolder(t, d.folder(t)).succeeds(); !strings.Contains(output, "FROM SCRATCH") {
			t.Errorf("a config.json %s gave no warning", kind)
		}
	}
}

func TestSignsOfAnEarlierDownloadDoNotSpoilAWholeModel(t *testing.T) {
	model := filepath.Join(local(t, "--model", download{}.folder(t), "--data", demoText(t), "--workers", "1", "--steps", "1").Out, "model")
	if err := os.WriteFile(filepath.Join(model, "model.safetensors.part"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if output := trainFolder(t, model).succeeds(); strings.Contains(output, "FROM SCRATCH") {
		t.Error("a model with weights was trained from scratch")
	}
}
