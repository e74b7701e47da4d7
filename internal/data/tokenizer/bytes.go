package tokenizer

import (
	"encoding/json"
	"strings"
)

// Bytes returns the tokenizer whose 256 tokens are the bytes.
func Bytes() *Tokenizer {
	t := &Tokenizer{bos: -1, eos: -1, digest: "bytes"}
	for b := range 256 {
		t.pieces = append(t.pieces, string([]byte{byte(b)}))
	}
	return t
}

// bytesJSON returns the tokenizer.json that gives the same ids as Bytes.
func bytesJSON() ([]byte, error) {
	vocab := map[string]int32{}
	for r := range firstStandIn + standIns {
		if b := speltByte(r); b >= 0 {
			vocab[string(r)] = b
		}
	}
	byteLevel := map[string]any{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}
	return json.MarshalIndent(map[string]any{
		"version":       "1.0",
		"added_tokens":  []any{},
		"pre_tokenizer": byteLevel,
		"decoder":       byteLevel,
		"model":         map[string]any{"type": "BPE", "vocab": vocab, "merges": []any{}},
	}, "", "  ")
}

// isBytes reports whether a file describes the tokenizer that Bytes returns.
func (t *Tokenizer) isBytes() bool {
	if !t.model.byteLevel || len(t.pieces) != 256 || len(t.splitters)+len(t.normalizers)+len(t.rawTokens.tokens)+len(t.normalTokens.tokens) > 0 {
		return false
	}
	for b := range 256 {
		if id, ok := t.model.vocab[string([]byte{byte(b)})]; !ok || int(id) != b {
			return false
		}
	}
	return true
}

// A byte-level vocabulary is spelt in visible characters. A byte that is
// visible in Latin-1 stands for itself, and the 68 others get, in order, the
// characters from U+0100 on: 0x00 to 0x20, 0x7F to 0xA0, and 0xAD.
const (
	firstStandIn rune = 0x100
	standIns     rune = 68
)

// speltByte returns the byte that r stands for, or -1.
func speltByte(r rune) rune {
	switch n := r - firstStandIn; {
	case '!' <= r && r <= '~', 0xA1 <= r && r <= 0xFF && r != 0xAD:
		return r
	case n < 0 || n >= standIns:
		return -1
	case n <= ' ':
		return n
	case n < standIns-1:
		return n - '!' + 0x7F
	}
	return 0xAD
}

// unspell returns a byte-level token's bytes, or the token itself and false if
// it has other characters, as added tokens may.
func unspell(token string) (string, bool) {
	var plain strings.Builder
	for _, r := range token {
		b := speltByte(r)
		if b < 0 {
			return token, false
		}
		plain.WriteByte(byte(b))
	}
	return plain.String(), true
}
