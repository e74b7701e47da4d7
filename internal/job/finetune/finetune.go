// Package finetune holds the PyTorch script that trains the causal language models
// that swarm's own engine does not run.
package finetune

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/watch/shell"
)

//go:embed finetune.py
var script string

// Settings are the constants at the top of the script. A zero value keeps the script's own.
type Settings struct {
	Model, Data, EvalData string
	Context               int

	LoRARank    int
	LoRAAlpha   float64
	LoRATargets []string
}

// Script returns the script with these settings. Paths that exist are made absolute,
// so that it runs from any folder.
func (s Settings) Script() (string, error) {
	text := script
	for name, value := range map[string]any{
		"MODEL": absolute(s.Model), "DATA": absolute(s.Data), "EVAL_DATA": absolute(s.EvalData), "CONTEXT": s.Context,
		"LORA_RANK": s.LoRARank, "LORA_ALPHA": s.LoRAAlpha, "LORA_TARGETS": s.LoRATargets,
	} {
		literal, err := json.Marshal(value) // For these types, JSON is Python too.
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		if zero := string(literal); zero == `""` || zero == "0" || zero == "null" {
			continue
		}
		place := regexp.MustCompile(`(?m)^` + name + `: \S+ = (\S+)`).FindStringSubmatchIndex(text)
		text = text[:place[2]] + string(literal) + text[place[3]:]
	}
	return text, nil
}

func absolute(path string) string {
	abs, err := filepath.Abs(path)
	if _, errStat := os.Stat(path); err != nil || errStat != nil {
		return path
	}
	return abs
}

// Write writes the script, unless a different file is there, which may have been edited.
func (s Settings) Write(path string) error {
	text, err := s.Script()
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return atomicfile.WriteBytes(path, 0o644, []byte(text))
	} else if err != nil {
		return err
	}
	if info.Size() == int64(len(text)) {
		if old, err := os.ReadFile(path); err != nil || string(old) == text {
			return err
		}
	}
	return fmt.Errorf("%s exists, and is not this script; remove it, or give another --out", path)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Command returns the shell's line that writes the script for a model of that name, and trains with it.
func (s Settings) Command(name string, epochs float64, globalBatch int, lr float64) string {
	number := func(x float64) string { return strconv.FormatFloat(x, 'g', -1, 64) }
	file := "finetune_" + notInName.ReplaceAllString(strings.ToLower(name), "_") + ".py"
	write := []string{"swarm", "script", "--model", s.Model, "--data", cmp.Or(s.Data, "chats.jsonl")}
	for _, flag := range [][2]string{
		{"--eval-data", s.EvalData}, {"--context", strconv.Itoa(s.Context)}, {"--lora-rank", strconv.Itoa(s.LoRARank)},
		{"--lora-alpha", number(s.LoRAAlpha)}, {"--lora-targets", strings.Join(s.LoRATargets, ",")}, {"--out", file},
	} {
		if flag[1] != "" && flag[1] != "0" {
			write = append(write, flag[:]...)
		}
	}
	train := []string{"swarm", "local", "--script", file, "--epochs", number(epochs), "--global-batch", strconv.Itoa(globalBatch), "--lr", number(lr)}
	return shell.Command(write...) + " && " + shell.Command(train...)
}
