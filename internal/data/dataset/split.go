package dataset

import "encoding/binary"

// A draw holds out a tenth of a table's rows, spread over all of it, and a tenth of each class.
// It depends on the rows' order alone. A resumed run must get the same rows, so it is part of
// the checkpoint format.
type draw struct{ counts, quotas, seen []int64 }

// newDraw takes the number of rows in each class. Every class keeps a row to train on.
func newDraw(counts []int64) *draw {
	d := &draw{counts: counts, quotas: make([]int64, len(counts)), seen: make([]int64, len(counts))}
	var rows, held int64
	for class, n := range counts {
		rows += n
		d.quotas[class] = max(0, min((rows+5)/10-held, n-1))
		held += d.quotas[class]
	}
	for class := 0; held == 0 && class < len(counts); class++ { // A table of a few rows has no tenth.
		if counts[class] > 1 {
			d.quotas[class], held = 1, 1
		}
	}
	return d
}

// holdsOut decides for the next row of a class.
func (d *draw) holdsOut(class int) bool {
	d.seen[class]++
	// A row past the count is of a file that has grown while it was read.
	return d.seen[class] <= d.counts[class] && permute(d.seen[class]-1, d.counts[class], mix(uint64(class))) < d.quotas[class]
}

// drawHeldOut moves the held-out rows to the end, and returns how many come before them.
func (t *table) drawHeldOut() int {
	all, counts := newRows(t.data, t.format.MaxRecord()), make([]int64, len(t.classes))
	for i := range t.len() {
		counts[binary.LittleEndian.Uint16(all.row(i))]++
	}
	d := newDraw(counts)
	var held []byte
	trained := 0
	for i := range t.len() {
		if d.holdsOut(int(binary.LittleEndian.Uint16(all.row(i)))) {
			held = append(held, all.row(i)...)
			continue
		}
		copy(all.row(trained), all.row(i))
		trained++
	}
	copy(t.data[trained*all.size:], held)
	return trained
}
