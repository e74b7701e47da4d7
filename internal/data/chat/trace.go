package chat

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/swarm/swarm/internal/data/jsonvalue"
)

// A trace renders a chat with a numbered mark before and after each of its texts. That
// shows where the template puts them, and which it drops.
const (
	openMark  = "\uE002"
	closeMark = "\uE003"
	numberEnd = "\uE004"
)

var markPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("([" + openMark + closeMark + "])([0-9]{1,6})" + numberEnd)
})

const toolCallsName = `"tool_calls"`

// reasoningFields hold prose. Other fields are not marked, since a template may check an id's length.
var reasoningFields = []string{"reasoning_content", "reasoning", "thinking"}

// A place is where a marked text was printed.
type place struct {
	span
	opens, closes int // How often each mark was printed.
}

func (p place) exact() bool { return p.opens == 1 && p.closes == 1 && p.start <= p.end }

// trace returns the place of each message's words in text, and names what text lacks.
// places is nil if the marks change what the template does.
func (t *Template) trace(c Chat, text string) (places []place, unprinted []string) {
	marked, names := markTexts(c)
	if rendered, err := t.render(marked, history); err == nil {
		var plain string
		plain, places = findMarks(rendered, len(names))
		for i, name := range names {
			if name != "" && places[i].opens+places[i].closes == 0 && !slices.Contains(unprinted, name) {
				unprinted = append(unprinted, name)
			}
		}
		if plain != text {
			places = nil
		}
	}
	if strings.Count(text, "</think>") < countThoughts(c) {
		unprinted = append(unprinted, "the <think> part of earlier answers")
	}
	return places, append(unprinted, t.idleFields(c, text)...)
}

// countThoughts returns how many answers have their reasoning among their words.
func countThoughts(c Chat) (n int) {
	for _, m := range c.Messages {
		if m.Role == Assistant && strings.Contains(m.Content, "</think>") {
			n++
		}
	}
	return n
}

// markTexts numbers the messages' words from 0, and then their reasoning. names says, by
// number, what each is called in a note. It has "" for words that are blank, and so unmarked.
func markTexts(c Chat) (marked Chat, names []string) {
	names = make([]string, len(c.Messages))
	marked = c.edited(func(i int, m *Message) {
		if strings.TrimSpace(m.Content) != "" {
			m.Content, names[i] = mark(m.Content, i), "the words of "+strconv.Quote(m.Role)+" messages"
		}
		m.Fields = slices.Clone(m.Fields)
		for k, f := range m.Fields {
			if text, _ := jsonvalue.Text(f.Value); slices.Contains(reasoningFields, f.Name) && strings.TrimSpace(text) != "" {
				m.Fields[k].Value = jsonvalue.String(mark(text, len(names)))
				names = append(names, strconv.Quote(f.Name))
			}
		}
	})
	return marked, names
}

// mark leaves the whitespace around text outside the marks, where a template can trim it.
func mark(text string, number int) string {
	start, end := len(text)-len(strings.TrimLeftFunc(text, unicode.IsSpace)), len(strings.TrimRightFunc(text, unicode.IsSpace))
	tag := strconv.Itoa(number) + numberEnd
	return text[:start] + openMark + tag + text[start:end] + closeMark + tag + text[end:]
}

// findMarks returns the text without marks, and the places in it of n numbers.
func findMarks(rendered string, n int) (string, []place) {
	var plain strings.Builder
	places := make([]place, n)
	done := 0
	for _, found := range markPattern().FindAllStringSubmatchIndex(rendered, -1) {
		plain.WriteString(rendered[done:found[0]])
		done = found[1]
		switch number, _ := strconv.Atoi(rendered[found[4]:found[5]]); {
		case number >= n:
		case rendered[found[2]:found[3]] == openMark:
			places[number].start = plain.Len()
			places[number].opens++
		default:
			places[number].end = plain.Len()
			places[number].closes++
		}
	}
	plain.WriteString(rendered[done:])
	return plain.String(), places
}

// idleFields names the tools, variables and fields without which the chat gives the same text.
func (t *Template) idleFields(c Chat, text string) (names []string) {
	try := func(name string, without Chat) {
		if other, err := t.render(without, history); err == nil && other == text {
			names = append(names, name)
		}
	}
	if c.Tools != nil {
		try(`"tools"`, Chat{Messages: c.Messages, Variables: c.Variables})
	}
	if slices.ContainsFunc(c.Messages, func(m Message) bool { return m.ToolCalls != nil }) {
		try(toolCallsName, c.edited(func(_ int, m *Message) { m.ToolCalls = nil }))
	}
	for i, v := range c.Variables {
		// A switch such as enable_thinking changes nothing where it has the template's default.
		if _, isSwitch := jsonvalue.Flag(v.Value); !isSwitch && !jsonvalue.IsEmpty(v.Value) {
			try(strconv.Quote(v.Name), Chat{c.Messages, c.Tools, slices.Delete(slices.Clone(c.Variables), i, i+1)})
		}
	}
	for _, name := range c.fieldNames() {
		isIt := func(f Field) bool { return f.Name == name && !jsonvalue.IsEmpty(f.Value) }
		isFilled := slices.ContainsFunc(c.Messages, func(m Message) bool { return slices.ContainsFunc(m.Fields, isIt) })
		if isFilled && !slices.Contains(reasoningFields, name) {
			try(strconv.Quote(name), c.edited(func(_ int, m *Message) { m.Fields = slices.DeleteFunc(slices.Clone(m.Fields), isIt) }))
		}
	}
	return names
}
