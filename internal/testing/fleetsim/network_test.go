package fleetsim

import (
	"container/heap"
	"time"
)

// A queue holds things to do, by a key and then in the order they were put.
type queue struct {
	items []item
	puts  int
}

type item struct {
	key   float64
	order int
	do    func()
}

func (q *queue) put(key float64, do func()) {
	q.puts++
	heap.Push(q, item{key, q.puts, do})
}

func (q *queue) take() item { return heap.Pop(q).(item) }

func (q *queue) Len() int      { return len(q.items) }
func (q *queue) Swap(i, j int) { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue) Push(it any)   { q.items = append(q.items, it.(item)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.items[i], q.items[j]
	return a.key < b.key || a.key == b.key && a.order < b.order
}

func (q *queue) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}

// A clock is simulated time, in seconds.
type clock struct {
	now    float64
	agenda queue
}

func (c *clock) after(seconds float64, do func()) { c.agenda.put(c.now+seconds, do) }

// tick moves on to the next event.
func (c *clock) tick() {
	next := c.agenda.take()
	c.now = max(c.now, next.key)
	next.do()
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// A medium divides its rate equally among the transfers under way, as TCP roughly does.
type medium struct {
	*clock
	rate    float64 // bytes per second
	latency float64 // one way

	transfers queue   // by what served will be at their end
	served    float64 // bytes that a transfer present from the start would have moved
	servedAt  float64
	changes   int
}

// send calls sent when the last of bytes has left, one latency before it arrives.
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
	if m.changes++; m.transfers.Len() == 0 {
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

// A network is what lies between the coordinator and all of its workers.
type network struct {
	name      string
	out, in   float64 // Mbit/s; if in is 0, both directions share out
	roundTrip float64
}

func (n network) media(c *clock) (down, up *medium) {
	down = &medium{clock: c, rate: n.out * 1e6 / 8, latency: n.roundTrip / 2}
	if n.in == 0 {
		return down, down
	}
	return down, &medium{clock: c, rate: n.in * 1e6 / 8, latency: n.roundTrip / 2}
}
