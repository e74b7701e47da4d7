package simulate

// A medium divides its rate equally among the transfers under way, as TCP roughly does.
type medium struct {
	*clock
	rate float64 // in bytes per second

	transfers queue   // by what served will be at their end
	served    float64 // bytes that a transfer present from the start would have moved
	servedAt  float64
	changes   int // counts them, so that an event which was set before the latest is ignored
}

// send calls sent when the last of bytes has left.
func (m *medium) send(bytes int64, sent func()) {
	m.serve()
	m.transfers.put(m.served+float64(bytes), sent)
	m.awaitNext()
}

func (m *medium) serve() {
	if n := m.transfers.Len(); n > 0 {
		m.served += (m.now - m.servedAt) * m.rate / float64(n)
	}
	m.servedAt = m.now
}

func (m *medium) awaitNext() {
	m.changes++
	if m.transfers.Len() == 0 {
		return
	}
	changes := m.changes
	m.after((m.transfers.items[0].key-m.served)*float64(m.transfers.Len())/m.rate, func() {
		if m.changes == changes {
			m.serve()
			sent := m.transfers.take().do
			m.awaitNext()
			sent()
		}
	})
}

// media returns the link's two directions. One that has no limit is nil.
func (l Link) media(c *clock) (down, up *medium) {
	if l.Down > 0 {
		down = &medium{clock: c, rate: l.Down}
	}
	if l.HalfDuplex {
		return down, down
	}
	if l.Up > 0 {
		up = &medium{clock: c, rate: l.Up}
	}
	return down, up
}

// A path is one direction between the coordinator and a machine. Either medium may be nil.
type path struct {
	*clock
	shared, own *medium
	latency     float64
}

// send calls sent when the last of bytes has left, one latency before it arrives. Bytes
// stream through both media at once, so the slower sets the time.
func (p path) send(bytes int64, sent func()) {
	crossed := afterBoth(sent)
	for _, m := range []*medium{p.shared, p.own} {
		if m == nil {
			p.after(0, crossed)
		} else {
			m.send(bytes, crossed)
		}
	}
}
