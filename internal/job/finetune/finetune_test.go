package finetune

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSettingsStayText(t *testing.T) {
	s := Settings{Model: "a\"\nDATA: str = $1\\", Data: "it's here; x.jsonl", LoRARank: 4, LoRATargets: []string{"q", "v"}}
	text, err := s.Script()
	for _, line := range []string{
		`MODEL: str = "a\"\nDATA: str = $1\\"  #`, `DATA: str = "it's here; x.jsonl"` + "\n", `EVAL_DATA: str = ""  #`,
		`CONTEXT: int = 512  #`, `LORA_RANK: int = 4  #`, `LORA_TARGETS: list[str] = ["q","v"]  #`,
	} {
		if !strings.Contains(text, "\n"+line) {
			t.Errorf("the script lacks the line %s (%v)", line, err)
		}
	}
	s.Model = "phi"
	const want = `swarm script --model phi --data 'it'\''s here; x.jsonl' --lora-rank 4 --lora-targets q,v --out finetune_phi_1_5.py && ` +
		`swarm local --script finetune_phi_1_5.py --epochs 3 --global-batch 16 --lr 0.0003`
	if got := s.Command("Phi-1.5", 3, 16, 3e-4); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnEditedScriptIsNotReplaced(t *testing.T) {
	path, s := filepath.Join(t.TempDir(), "x.py"), Settings{Model: "a"}
	for range 2 {
		if err := s.Write(path); err != nil {
			t.Fatal(err)
		}
	}
	err := Settings{Model: "b"}.Write(path)
	if text, _ := os.ReadFile(path); err == nil || !strings.Contains(string(text), `MODEL: str = "a"`) {
		t.Errorf("writing another script there gives %v", err)
	}
}
