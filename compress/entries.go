package compress

import (
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// A sparse piece lists its entries, the values that are not zero. In memory an
// entry is twice its position plus its sign bit, and one that is listed m times
// has the code m. A list begins with origin, which stands for no value.
const origin = 1<<32 - 2 // position -1, positive

// On the wire the list is a block of symbols. An entry is twice its distance
// from the one before, 1 to maxGap, plus one if their signs differ. Zeros after
// the last entry cost nothing.
//
// One symbol stands for several values, so Huffman's whole bits waste little
// at any density, and the table has only a few dozen symbols to describe.
const (
	symbolSkip  = 0 // the next entry is maxGap further on
	symbolAgain = 1 // the last entry's code is one larger
	maxGap      = 63
	maxSymbol   = 2*maxGap + 1
)

// runLength is how many symbols go through a vector kernel at once. One that
// has a skip is done again without, and most runs of a dense list have none.
const runLength = 256

// appendEntries appends e.entries, which lie in a piece of n values.
func (e *Encoder) appendEntries(dst []byte, n int) []byte {
	symbols, count := resize(&e.symbols, len(e.entries)+n/maxGap), 0
	for start := 0; start < len(e.entries)-1; start += runLength {
		run := e.entries[start:min(start+runLength+1, len(e.entries))]
		if kernel.EntryGaps(symbols[count:][:len(run)-1], run) <= maxSymbol {
			count += len(run) - 1
		} else {
			count += gapsWithSkips(symbols[count:], run)
		}
	}
	return e.entropy.appendBlock(dst, symbols[:count])
}

func gapsWithSkips(symbols []byte, run []uint32) (count int) {
	distance := int((run[len(run)-1] - run[0] + 1) / 2)
	clear(symbols[:min(len(run)+distance/maxGap, len(symbols))]) // to symbolSkip
	for i, entry := range run[1:] {
		gap := kernel.EntryGap(run[i], entry)
		skips := (max(gap, 2) - 2) / (2 * maxGap)
		count += int(skips)
		symbols[count] = byte(gap - skips*2*maxGap)
		count++
	}
	return count
}

// readEntries reads the entries of a piece of n values, which last until the
// next call. The list has no origin.
func (d *Decoder) readEntries(src []byte, n, maxCode int) (entries []uint32, rest []byte, err error) {
	// A grid's step is never far under its values' RMS, so its codes average under two.
	symbols, rest, err := d.entropy.readBlock(src, min(maxCode, 2)*n+n/maxGap+1)
	if err != nil {
		return nil, nil, err
	}
	entries = resize(&d.entries, len(symbols))
	count, ok := followGaps(entries, symbols, maxCode)
	if !ok {
		return nil, nil, malformed("an entry is out of range")
	}
	if count > 0 && int(entries[count-1]/2) >= n {
		return nil, nil, malformed("position %d in a piece of %d values", entries[count-1]/2, n)
	}
	return entries[:count], rest, nil
}

// followGaps turns symbols into entries. It fails on an unknown symbol, a code
// above maxCode, or one with no entry.
func followGaps(entries []uint32, symbols []byte, maxCode int) (count int, ok bool) {
	entry := uint32(origin)
	for run := range slices.Chunk(symbols, runLength) {
		if kernel.FollowGaps(entries[count:], run, entry, maxSymbol) {
			count += len(run)
			entry = entries[count-1]
			continue
		}
		for _, symbol := range run {
			switch {
			case symbol > symbolAgain && symbol <= maxSymbol:
				entry = kernel.FollowGap(entry, symbol)
			case symbol == symbolSkip:
				entry += 2 * maxGap
				continue
			case symbol > maxSymbol || count == 0 || entries[count-1] != entry || count >= maxCode && entries[count-maxCode] == entry:
				return 0, false
			}
			entries[count] = entry
			count++
		}
	}
	return count, true
}
