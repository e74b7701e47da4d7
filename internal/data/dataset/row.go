package dataset

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/chat"
	"github.com/swarm/swarm/internal/data/jsonrow"
	"github.com/swarm/swarm/internal/data/jsonvalue"
)

// addRow adds a row of JSON, or the rows that it wraps, as in {"data": [...]}.
func (b *builder) addRow(data json.RawMessage) error {
	switch {
	case !utf8.Valid(data):
		return errors.New("the row is not UTF-8; save the file as UTF-8")
	case b.v1:
		return b.addRowV1(data)
	}
	err := b.addOneRow(data)
	unknown, ok := errors.AsType[*jsonrow.UnknownError](err)
	if !ok || wrapperKey(unknown.Keys) == "" {
		return err
	}
	wrapper, _ := jsonvalue.NewObject(data)
	key := wrapperKey(unknown.Keys)
	list := wrapper.Take(key)
	if first, _ := jsonvalue.List(list, 0); len(first) == 0 || !jsonvalue.IsObject(first[0]) {
		return err
	}
	return b.addWrappedRows(key, list, wrapper.Rest())
}

// wrapperKey returns that of some keys under which a file is likely to have its rows, or "".
func wrapperKey(keys []string) string {
	for _, key := range keys {
		if slices.Contains([]string{"data", "instances", "examples", "rows", "records"}, strings.ToLower(key)) {
			return key
		}
	}
	return ""
}

func (b *builder) addOneRow(data json.RawMessage) error {
	row, err := jsonrow.Read(data)
	if err != nil {
		return err
	}
	b.report.add(row)
	switch row.Kind {
	case jsonrow.Document:
		return b.addDocument(b.withoutBOS(row.Text))
	case jsonrow.Completion:
		if row.Prompt == "" {
			row.Text = b.withoutBOS(row.Text)
		}
		return b.addExample(chat.Completion(b.tokenizer, b.withoutBOS(row.Prompt), row.Text))
	case jsonrow.Conversation:
		return b.addChat(row.Chat)
	}
	return nil
}

// withoutBOS keeps a text that was rendered by a template from getting a second BOS.
func (b *builder) withoutBOS(text string) string {
	if b.v1 || !slices.Equal(b.tokenizer.Prefix(), []int32{b.tokenizer.BOS()}) {
		return text
	}
	return strings.TrimPrefix(text, b.tokenizer.SpecialTokens()["bos_token"])
}

func (b *builder) addChat(c chat.Chat) (err error) {
	switch {
	case !b.format.Masked:
		return errNeedsRecords
	case len(c.Messages) == 0:
		return b.addExample(chat.Example{})
	case b.template == nil && b.v1:
		b.template, err = chat.NewV1(b.tokenizer)
	case b.template == nil:
		b.template, err = chat.New(b.tokenizer)
	}
	if err != nil {
		return err
	}
	e, err := b.template.Example(c, b.format.Context+1)
	if err != nil {
		return err
	}
	b.report.unprinted.addEach(e.Unprinted)
	return b.addExample(e)
}
