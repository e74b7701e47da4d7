package dataset

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/records"
)

// The checks read a bounded part of a large corpus, spread over all of it.
const (
	maxHeldChecked  = 4096    // records or passages
	maxTrainChecked = 1 << 17 // records
	maxBlocks       = 64      // of training text
	blockBytes      = 1 << 19
)

// Doubts returns sentences on what would make a language model's held-out loss misleading.
func (d *Data) Doubts(ctx context.Context) (doubts []string, err error) {
	t := d.texts
	switch {
	case t == nil:
		return nil, nil
	case t.train.hasRecords() && t.held.hasRecords():
		doubts, err = d.doubtRecords(ctx)
	case !t.train.hasRecords() && !t.held.hasRecords():
		doubts, err = t.doubtText(ctx, d.Format)
	}
	const fewSamples = 20
	if n := d.Eval.Len(); n < fewSamples {
		doubts = append(doubts, fmt.Sprintf("the held-out loss rests on %s, so small changes in it mean little; give more data, or --eval-data", counted(n, "sample")))
	}
	if t.spansFiles {
		doubts = append(doubts, "the held-out tenth comes from the last of the files by name, so its loss says little of the others; give --eval-data a part of each")
	}
	return doubts, err
}

// A recordPrint identifies a record, and its prompt, which is all before the first scored token.
type recordPrint struct {
	whole, prompt uint64
	hasPrompt     bool
}

// eachPrint calls use for up to most of a set's records, evenly spaced, and returns their mean count of scored tokens.
func eachPrint(ctx context.Context, set Set, format records.Format, most int64, use func(recordPrint)) (meanScored float64, err error) {
	var s engine.Sample
	var record []byte
	n := min(set.Len(), most)
	for i := range n {
		record, err = set.Append(record[:0], i*set.Len()/n)
		if err == nil {
			err = format.Decode(&s, record)
		}
		if err != nil || ctx.Err() != nil {
			return 0, cmp.Or(err, ctx.Err())
		}
		first := max(0, slices.Index(s.Scored, true))
		p := recordPrint{whole: xxh3.Hash(record), prompt: xxh3.Hash(record[:first*format.TokenBytes()]), hasPrompt: first > 1}
		for _, scored := range s.Scored {
			if scored {
				meanScored += 1 / float64(n)
			}
		}
		use(p)
	}
	return meanScored, nil
}

func (d *Data) doubtRecords(ctx context.Context) (doubts []string, err error) {
	var held []recordPrint
	wholes, prompts := map[uint64]bool{}, map[uint64]bool{} // Each says whether training has it too.
	heldMean, err := eachPrint(ctx, d.Eval, d.Format, maxHeldChecked, func(p recordPrint) {
		held, wholes[p.whole], prompts[p.prompt] = append(held, p), false, false
	})
	if err != nil {
		return nil, err
	}
	trainMean, err := eachPrint(ctx, d.Train, d.Format, maxTrainChecked, func(p recordPrint) {
		if _, ok := wholes[p.whole]; ok {
			wholes[p.whole] = true
		}
		if _, ok := prompts[p.prompt]; ok {
			prompts[p.prompt] = true
		}
	})
	if err != nil {
		return nil, err
	}
	var repeated, asked int
	for _, p := range held {
		if wholes[p.whole] {
			repeated++
		} else if p.hasPrompt && prompts[p.prompt] {
			asked++
		}
	}
	// A repeat or two in a large set moves the loss by less than its noise.
	if 100*repeated >= len(held) {
		doubts = append(doubts, fmt.Sprintf("%d of %d held-out samples are training samples too, so the held-out loss will look better than it is, and hide overfitting; remove the repeats", repeated, len(held)))
	}
	if 10*asked >= len(held) {
		doubts = append(doubts, fmt.Sprintf("%d of %d held-out samples begin with a prompt that is trained on too, so their loss says little of new prompts; give --eval-data others", asked, len(held)))
	}
	if ratio := heldMean / trainMean; len(held) >= 10 && (ratio > 2 || ratio < 0.5) {
		doubts = append(doubts, fmt.Sprintf("held-out samples have %.0f scored tokens on average and training samples %.0f, so their losses do not compare; shuffle the rows, or give --eval-data like them", heldMean, trainMean))
	}
	return doubts, nil
}

// doubtText looks in the training text for passages of the held-out text, by a rolling hash.
func (t *textSplit) doubtText(ctx context.Context, f records.Format) ([]string, error) {
	const passageBytes = 128 // That is some 25 words as bytes, and 64 or 32 tokens otherwise.
	width := int64(f.TokenBytes())
	heldBytes, trainBytes := (t.held.end-t.held.start)*width, (t.train.end-t.train.start)*width
	n := min(heldBytes/passageBytes, maxHeldChecked)
	passages := map[uint64]int{} // How many passages have each hash, until it is found.
	var hashes bitSet
	buffer := make([]byte, blockBytes)
	for i := range n {
		passage := buffer[:passageBytes]
		if _, err := t.held.body.ReadAt(passage, t.held.start*width+i*(heldBytes/passageBytes)/n*passageBytes); err != nil {
			return nil, err
		}
		eachRollingHash(passage, passageBytes, func(hash uint64) {
			passages[hash]++
			hashes.add(hash)
		})
	}
	found := 0
	blocks := (trainBytes + blockBytes - 1) / blockBytes
	for i := range min(blocks, maxBlocks) {
		offset := i * blocks / min(blocks, maxBlocks) * blockBytes
		block := buffer[:min(blockBytes, trainBytes-offset)]
		if _, err := t.train.body.ReadAt(block, t.train.start*width+offset); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
		eachRollingHash(block, passageBytes, func(hash uint64) {
			if hashes.mayHave(hash) {
				found += passages[hash]
				delete(passages, hash)
			}
		})
	}
	if found == 0 || 10*int64(found) < n {
		return nil, nil
	}
	return []string{fmt.Sprintf("%d of %d passages of the held-out text are in the training text too, so the held-out loss will look better than it is, and hide overfitting; remove the repeats", found, n)}, nil
}

// eachRollingHash calls use with a hash of each run of size bytes.
func eachRollingHash(data []byte, size int, use func(uint64)) {
	const base = 0x9e3779b97f4a7c15
	var hash uint64
	oldest := uint64(1) // The weight of a byte as it leaves the run.
	for i, b := range data {
		hash = (hash + uint64(b)) * base
		if i < size {
			oldest *= base
		} else {
			hash -= uint64(data[i-size]) * oldest * base
		}
		if i >= size-1 {
			use(hash)
		}
	}
}

// A bitSet spares most hashes the look into a map. It goes by their highest 20 bits.
type bitSet [1 << 14]uint64

func (s *bitSet) add(hash uint64)          { s[hash>>50] |= 1 << (hash >> 44 & 63) }
func (s *bitSet) mayHave(hash uint64) bool { return s[hash>>50]&(1<<(hash>>44&63)) != 0 }
