package tokenizer

// A merger applies merges to a word, lowest rank first and then leftmost
// first, in time n log n. Its memory is kept from word to word.
type merger struct {
	*bpe
	symbols []symbol
	queue   []uint64 // a min-heap of rank<<32 | the left symbol's index
}

// A symbol is a node of a linked list. Its id is -1 once it is merged away.
type symbol struct{ id, previous, next int32 }

// merge appends word's ids.
func (m *merger) merge(ids []int32, word string) []int32 {
	m.start(word)
	s := m.symbols
	for i := range s {
		m.offer(int32(i))
	}
	for len(m.queue) > 0 {
		top := m.pop()
		id, i := m.merged[top>>32], int32(uint32(top))
		if rank, ok := m.rankAt(i); !ok || m.merged[rank] != id {
			continue // a neighbour has changed since
		}
		gone := &s[s[i].next]
		s[i].id, s[i].next, gone.id = id, gone.next, -1
		if int(gone.next) < len(s) {
			s[gone.next].previous = i
		}
		m.offer(s[i].previous)
		m.offer(i)
	}
	for _, each := range s {
		if each.id >= 0 {
			ids = append(ids, each.id)
		}
	}
	return ids
}

// start makes a symbol of each byte or character of word.
func (m *merger) start(word string) {
	m.symbols = m.symbols[:0]
	add := func(id int32) {
		n := int32(len(m.symbols))
		m.symbols = append(m.symbols, symbol{id, n - 1, n + 1})
	}
	unknownWaits := false
	for word != "" {
		_, size := m.symbol(word)
		text := word[:size]
		word = word[size:]
		id, known := m.vocab[text]
		if !known && m.canSpell(text) {
			for i := range size {
				add(m.byteIDs[text[i]])
			}
			continue
		}
		if unknownWaits && (known || !m.fuseUnknown) {
			add(m.unknown)
		}
		unknownWaits = !known && m.unknown >= 0
		if known {
			add(id)
		}
	}
	if unknownWaits {
		add(m.unknown)
	}
}

// canSpell reports whether each byte of text has a token to fall back on.
func (m *merger) canSpell(text string) bool {
	for i := range len(text) {
		if m.byteIDs[text[i]] < 0 {
			return false
		}
	}
	return true
}

// rankAt returns the rank of the merge of symbol i with the next, if there is one.
func (m *merger) rankAt(i int32) (rank int32, ok bool) {
	if s := m.symbols; i >= 0 && s[i].id >= 0 && int(s[i].next) < len(s) {
		rank, ok = m.ranks[[2]int32{s[i].id, s[s[i].next].id}]
	}
	return rank, ok
}

// offer and pop do what container/heap would, without an allocation for each entry.
func (m *merger) offer(i int32) {
	rank, ok := m.rankAt(i)
	if !ok {
		return
	}
	q := append(m.queue, uint64(rank)<<32|uint64(i))
	for at := len(q) - 1; at > 0 && q[at] < q[(at-1)/2]; at = (at - 1) / 2 {
		q[at], q[(at-1)/2] = q[(at-1)/2], q[at]
	}
	m.queue = q
}

func (m *merger) pop() uint64 {
	top, last := m.queue[0], len(m.queue)-1
	m.queue[0] = m.queue[last]
	q := m.queue[:last]
	for at, child := 0, 1; child < len(q); at, child = child, 2*child+1 {
		if child+1 < len(q) && q[child+1] < q[child] {
			child++
		}
		if q[at] <= q[child] {
			break
		}
		q[at], q[child] = q[child], q[at]
	}
	m.queue = q
	return top
}
