package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/internal/testing/tinymodels"
)

func TestChatRemembersItsTurns(t *testing.T) {
	now, model := today(t), teach(t, "llama-tiny", "--steps", "300", "--lr", "0.01")
	kiln, clay := lessons[0], lessons[1]
	input := strings.Join([]string{kiln[0], kiln[2], "/clear", "", clay[0], clay[2], "/bye", kiln[0]}, "\n")
	want := strings.Join([]string{kiln[1], kiln[3], clay[1], clay[3], ""}, "\n")
	if got := now.output(t, input, "chat", "--model", model, "--temperature", "0"); got != want {
		t.Errorf("swarm chat says %q, want %q", got, want)
	}

	generate := []string{"generate", "--model", model, "--chat", "--temperature", "0"}
	if got := now.output(t, clay[0]+"\n", generate...); got != clay[1]+"\n" {
		t.Errorf("a piped prompt gets %q", got)
	}
	if got := now.output(t, clay[0], append(generate, "--prompt", kiln[0])...); got != kiln[1]+"\n" {
		t.Errorf("--prompt beside a pipe gets %q", got)
	}

	// An answer comes while the input is still open, and Ctrl-C then ends the chat.
	cmd := exec.Command(now.binary, "chat", "--model", model, "--temperature", "0")
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p := startCommand(t, cmd)
	if _, err := in.Write([]byte(kiln[0] + "\n")); err != nil {
		t.Fatal(err)
	}
	p.output.await(t, regexp.QuoteMeta(kiln[1]))
	if p.Process.Signal(os.Interrupt) == nil {
		p.succeeds()
	}
}

// answerInTransformers prints a model's answer to a question, and then how its turn ended.
const answerInTransformers = `
import sys, transformers as hf
tokenizer, model = hf.AutoTokenizer.from_pretrained(sys.argv[1]), hf.AutoModelForCausalLM.from_pretrained(sys.argv[1])
inputs = tokenizer.apply_chat_template([{"role": "user", "content": sys.argv[2]}], add_generation_prompt=True, return_tensors="pt")
print(tokenizer.decode(model.generate(**inputs, max_new_tokens=40, do_sample=False)[0, inputs["input_ids"].shape[1] :]))
`

func TestOtherModelsTrainByTheCommandInTheirRefusal(t *testing.T) {
	python, swarm, data := testenv.Python(t), binary(t), lessonsFile(t)
	bases := tinymodels.Make(t, string(readFile(t, demoText(t))[:20_000]), tinymodels.Foreign...)
	env := append(os.Environ(), "PATH="+strings.Join([]string{filepath.Dir(swarm), filepath.Dir(python), os.Getenv("PATH")}, string(os.PathListSeparator)))
	for _, family := range tinymodels.Foreign {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			job := []string{"local", "--model", filepath.Join(bases, family), "--data", data, "--eval-data", data}
			if family == "olmo2" || family == "gpt2" {
				job = append(job, "--lora-rank", "16")
			}
			refused := start(t, job...)
			command := regexp.MustCompile(`(?m)^    (swarm script .*)$`)
			if refused.exitCode() != 1 || !command.MatchString(refused.output.String()) {
				t.Fatal("the refusal has no command")
			}
			shell := func(line string, args ...string) string {
				cmd := exec.Command("sh", slices.Concat([]string{"-c", line, "sh"}, args)...)
				cmd.Dir, cmd.Env = refused.Dir, env
				return startCommand(t, cmd).succeeds()
			}
			line := command.FindStringSubmatch(refused.output.String())[1] + " --out run"
			if family != "olmo2" {
				shell(line)
				if s := readSummary(t, filepath.Join(refused.Dir, "run")); s.State != "finished" || s.Steps == 0 || s.EvalLoss == nil {
					t.Errorf("the run ended as %+v", s)
				}
				return
			}
			// One of them trains for long enough to learn, and goes on into transformers.
			shell(line + " --epochs 100 --global-batch 4 --lr 0.01 && python finetune_olmo2.py run/model tuned")
			if got := shell(`python -c "$1" tuned "$2"`, answerInTransformers, lessons[1][0]); !strings.HasSuffix(got, "\n"+lessons[1][1]+"<|im_end|>\n") {
				t.Errorf("transformers answers %q", got)
			}
		})
	}
}
