package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/swarm/swarm/internal/data/jsonvalue"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

// This file reads chats as the first release did, faults included, so that its runs
// resume with the samples that they began with. Nothing else may use it.

const chatMLV1 = "{% for message in messages %}" +
	"{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}" +
	"{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"

// SourceV1 is the first release's [Source].
func SourceV1(tok *tokenizer.Tokenizer) string {
	return cmp.Or(tok.ChatTemplate(), afterBOS(tok, chatMLV1))
}

// NewV1 is the first release's [New], which gave a template to the Jinja library as it stood.
func NewV1(tok *tokenizer.Tokenizer) (*Template, error) {
	return open(tok, &program{Source: SourceV1(tok), Tokens: tok.SpecialTokens(), V1: true})
}

// ParseV1 is the first release's [Parse].
func ParseV1(messages, tools json.RawMessage) (Chat, error) {
	var turns []struct {
		Role, From     string
		Content, Value json.RawMessage
		Weight         *float64
		ToolCalls      json.RawMessage `json:"tool_calls"`
	}
	if json.Unmarshal(messages, &turns) != nil || len(turns) > MaxMessages {
		return Chat{}, errNoMessages
	}
	c := Chat{Tools: listOrNil(tools)}
	for i, turn := range turns {
		m := Message{Unscored: turn.Weight != nil && *turn.Weight == 0, ToolCalls: listOrNil(turn.ToolCalls)}
		if turn.Content == nil {
			turn.Content = turn.Value
		}
		var parts []struct{ Text string }
		if json.Unmarshal(turn.Content, &m.Content) != nil && json.Unmarshal(turn.Content, &parts) != nil && m.ToolCalls == nil {
			return Chat{}, errors.New("a message has no text")
		}
		texts := []string{m.Content}
		for _, part := range parts {
			texts = append(texts, part.Text)
		}
		m.Content = strings.Join(texts, "")
		var err error
		m.Role, err = role(cmp.Or(turn.Role, turn.From))
		if err != nil {
			return Chat{}, fmt.Errorf("message %d %w", i+1, err)
		}
		c.Messages = append(c.Messages, m)
	}
	return c, nil
}

func listOrNil(data json.RawMessage) json.RawMessage {
	if !jsonvalue.IsList(data) || jsonvalue.IsEmpty(data) {
		return nil
	}
	return data
}
