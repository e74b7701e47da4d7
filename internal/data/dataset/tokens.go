package dataset

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/swarm/swarm/internal/data/records"
)

// An llm.c file begins with 256 int32: a magic number, a version and the count.
const (
	llmcHeaderBytes = 1024
	llmcMagic16     = 20240520 // version 1: uint16 tokens
	llmcMagic32     = 20240801 // version 7: uint32 tokens
)

func isLLMC(head []byte) bool {
	return len(head) >= 4 && (binary.LittleEndian.Uint32(head) == llmcMagic16 || binary.LittleEndian.Uint32(head) == llmcMagic32)
}

// readTokenFile passes on the ids of llm.c's format, or of nanoGPT's bare uint16.
func readTokenFile(m *meter, f file, use func(ids []int32) error) error {
	return f.read(m, func(r *bufio.Reader) error {
		if err := readTokenStream(r, use); err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
		return nil
	})
}

func readTokenStream(r *bufio.Reader, use func(ids []int32) error) error {
	width, promised := 2, int64(-1)
	if head, _ := r.Peek(4); isLLMC(head) {
		var header [llmcHeaderBytes / 4]uint32
		if binary.Read(r, binary.LittleEndian, &header) != nil {
			return errors.New("it ends inside its header; download or write it again")
		}
		switch promised = int64(header[2]); [2]uint32(header[:2]) {
		case [2]uint32{llmcMagic16, 1}:
		case [2]uint32{llmcMagic32, 7}:
			width = 4
		default:
			return fmt.Errorf("its llm.c header has version %d; give a token file of version 1 or 7", header[1])
		}
	}
	var ids []int32
	for count := int64(0); ; count += int64(len(ids)) {
		block, err := r.Peek(r.Size())
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case len(block)%width != 0:
			return fmt.Errorf("it ends inside a token of %d bytes; download or write it again", width)
		case len(block) == 0 && promised >= 0 && count != promised:
			return fmt.Errorf("its header promises %d tokens, and it has %d; download or write it again", promised, count)
		case len(block) == 0:
			return nil
		}
		ids = slices.Grow(ids[:0], len(block)/width)[:len(block)/width]
		records.ReadTokens(ids, block, width)
		if err := use(ids); err != nil {
			return err
		}
		_, _ = r.Discard(len(block))
	}
}

// neededVocab returns a vocabulary's size that is at least least, and holds
// every id of the token files among files.
func neededVocab(ctx context.Context, files []file, least int) (int, error) {
	top := uint32(least - 1)
	for _, f := range filter(files, func(f file) bool { return f.kind == kindTokens }) {
		err := readTokenFile(&meter{ctx: ctx}, f, func(ids []int32) error {
			for _, id := range ids {
				top = max(top, uint32(id))
			}
			if top >= records.MaxVocab {
				return fmt.Errorf("it has token %d, and a vocabulary may have %d; check that it is a file of tokens", top, records.MaxVocab)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return int(top) + 1, nil
}
