package chat

import (
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/tokenizer"
)

// chatML is the template of a model that has none. It writes reasoning, tools, calls and
// results between the tags that Qwen and Hermes use, which llama.cpp and Ollama can parse.
const chatML = `{%- if tools -%}
    {{- '<|im_start|>system\n' -}}
    {%- if messages[0].role == 'system' -%}
        {{- messages[0].content + '\n\n' -}}
    {%- endif -%}
    {{- '<tools>\n' -}}
    {%- for tool in tools -%}
        {{- (tool | tojson) + '\n' -}}
    {%- endfor -%}
    {{- '</tools><|im_end|>\n' -}}
{%- endif -%}
{%- for message in messages -%}
    {%- if not (tools and loop.first and message.role == 'system') -%}
        {{- '<|im_start|>' + message.role + '\n' -}}
        {%- if message.reasoning_content -%}
            {{- '<think>\n' + message.reasoning_content + '\n</think>\n\n' -}}
        {%- endif -%}
        {%- if message.content is string -%}
            {{- message.content -}}
        {%- elif message.content is defined and message.content is not none -%}
            {{- message.content | tojson -}}
        {%- endif -%}
        {%- for call in message.tool_calls or [] -%}
            {{- '\n' if message.content or not loop.first -}}
            {{- '<tool_call>\n{"name": ' + (call.function.name | tojson) -}}
            {{- ', "arguments": ' + (call.function.arguments | default({}) | tojson) + '}\n</tool_call>' -}}
        {%- endfor -%}
        {{- '<|im_end|>\n' -}}
    {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '<|im_start|>assistant\n' -}}
{%- endif -%}`

// fallback returns ChatML that suits tok. Where <|im_end|> is not one token, a turn ends with
// EOS instead, since other programs stop generating at a token and not at a text.
func fallback(tok *tokenizer.Tokenizer) string {
	if len(tok.Encode("<|im_end|>")) > 1 {
		return EndedByEOS(tok)
	}
	return afterBOS(tok, chatML)
}

// EndedByEOS returns ChatML whose turns end with tok's EOS, if it has one.
func EndedByEOS(tok *tokenizer.Tokenizer) string {
	source := chatML
	if tok.EOS() >= 0 {
		source = strings.ReplaceAll(source, `<|im_end|>`, `' + eos_token + '`)
		source = strings.ReplaceAll(source, `'' + `, "")
	}
	return afterBOS(tok, source)
}

// afterBOS puts BOS before a template, if the model expects that.
func afterBOS(tok *tokenizer.Tokenizer, source string) string {
	if slices.Equal(tok.Prefix(), []int32{tok.BOS()}) {
		return "{{ bos_token }}" + source
	}
	return source
}
