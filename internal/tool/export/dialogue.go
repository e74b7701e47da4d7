package export

import (
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/data/turns"
)

// A dialogue is how Ollama is to prompt a model, and where the answer ends.
type dialogue struct {
	template string  // in Go's language, since Ollama does not run Jinja
	ends     []int32 // the tokens that end an answer, the end of a turn first
	stops    []string
}

// plainTemplate gives a model the prompt as it is.
const plainTemplate = "{{ .Prompt }}"

// learnDialogue tries the model's chat template. Ends are the end tokens that its folder lists.
func learnDialogue(v *vocabulary, ends []int32, log zerolog.Logger) dialogue {
	ends = append([]int32{v.tok.EOS()}, ends...)
	if v.tok.ChatTemplate() == "" {
		log.Info().Msg("the model has no chat template, so Ollama will continue a prompt as plain text")
	} else if d, err := learnChat(v, ends, log); err != nil {
		log.Warn().Msgf("the Modelfile has no chat template, so Ollama will continue a prompt as plain text: %v", err)
	} else {
		return d
	}
	d := dialogue{template: plainTemplate}
	d.setEnds(v, ends)
	return d
}

func learnChat(v *vocabulary, ends []int32, log zerolog.Logger) (d dialogue, err error) {
	t, err := chat.New(v.tok)
	if err != nil {
		return d, err
	}
	defer t.Close()
	d.setEnds(v, append([]int32{t.EndOfTurn().ID}, ends...))
	if stop := turns.Stop(t, v.tok); stop != "" && quotable(stop) {
		d.stops = slices.Compact(append(d.stops, stop, turns.Opening(stop)))
	} else if stop != "" {
		log.Warn().Msgf("a Modelfile cannot hold %q, which ends the model's turns, so Ollama may write past it", stop)
	}
	p := prompter{vocabulary: v, template: t}
	d.template, err = p.translate(log)
	return d, err
}

func (d *dialogue) setEnds(v *vocabulary, ids []int32) {
	const maxEnds = 64 // Models have up to four.
	for _, id := range ids {
		if !v.has(id) || slices.Contains(d.ends, id) || len(d.ends) == maxEnds {
			continue
		}
		d.ends = append(d.ends, id)
		if token := v.Tokens[id]; token.Kind == tokenizer.Special && quotable(token.Text) {
			d.stops = append(d.stops, token.Text)
		}
	}
}

// A prompter renders chats as the text that gives their tokens in Ollama.
type prompter struct {
	*vocabulary
	template *chat.Template

	// Each of these is set once Ollama would add a token that the chat does not have.
	extraBOS, extraSpace bool
}

func (p *prompter) render(messages ...chat.Message) (string, error) {
	ids, err := p.template.Prompt(messages...)
	if p.addsBOS && len(ids) > 0 && ids[0] == p.tok.BOS() {
		ids = ids[1:]
	} else if p.addsBOS && err == nil {
		p.extraBOS = true
	}
	text, exact := p.spell(ids)
	p.extraSpace = p.extraSpace || !exact
	return text, err
}

// translate returns a Go template that lays out chats as the Jinja one does, and logs where it cannot.
func (p *prompter) translate(log zerolog.Logger) (string, error) {
	plain, err := turns.Learn(p.render, false)
	if err != nil {
		return "", err
	}
	withSystem, err := turns.Learn(p.render, true)
	takesSystem := err == nil && strings.Contains(withSystem.Only+withSystem.Prompt, turns.SystemMark)
	if !takesSystem {
		withSystem = plain
		log.Info().Msg("the model's chat template takes no system message, so the Modelfile's leaves any out")
	}
	source := goTemplate(plain, withSystem, p.dropsReasoning())

	samples := [][]chat.Message{turns.Sample(2, false), turns.Sample(5, false), turns.Sample(2, takesSystem), turns.Sample(5, takesSystem)}
	differs := func(messages []chat.Message) bool {
		want, errJinja := p.render(messages...)
		got, errGo := execute(source, messages)
		return errJinja != nil || errGo != nil || got != want
	}
	if slices.ContainsFunc(samples, differs) {
		log.Warn().Msg("the Modelfile's template lays out a first message as the model's own does, but later turns differently")
	}
	if p.extraBOS {
		log.Warn().Msg("Ollama begins a chat with the tokenizer's BOS, which the model's chat template does not")
	}
	if p.extraSpace {
		log.Warn().Msg("llama.cpp and Ollama put a space after each special token, where the model's chat template has none")
	}
	if strings.Contains(p.tok.ChatTemplate(), "tools") {
		log.Info().Msg("the Modelfile's template leaves out tools; llama.cpp has the model's whole template in the GGUF file")
	}
	return source, nil
}

// dropsReasoning reports whether the template leaves the reasoning out of earlier answers, as Qwen3's does.
func (p *prompter) dropsReasoning() bool {
	const reasoning = "Xreasoningx"
	messages := turns.Sample(2, false)
	messages[1].Content = "<think>\n" + reasoning + "\n</think>\n\n" + messages[1].Content
	text, err := p.render(messages...)
	return err == nil && !strings.Contains(text, reasoning)
}
