package simulate

import (
	"container/heap"
	"time"
)

// A clock is simulated time, and the events that are still to come.
type clock struct {
	now    float64
	agenda queue
}

func (c *clock) after(seconds float64, do func()) { c.agenda.put(c.now+seconds, do) }

// tick moves on to the next event, and reports whether there was one.
func (c *clock) tick() bool {
	if c.agenda.Len() == 0 {
		return false
	}
	next := c.agenda.take()
	c.now = max(c.now, next.key)
	next.do()
	return true
}

// at returns the time as the real parts take it.
func (c *clock) at() time.Duration { return duration(c.now) }

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, maxSeconds) * float64(time.Second))
}

// afterBoth returns a function whose second call calls do.
func afterBoth(do func()) func() {
	calls := 0
	return func() {
		calls++
		if calls == 2 {
			do()
		}
	}
}

// A lane does tasks one at a time. Each calls done when it is.
type lane struct{ tasks []func(done func()) }

func (l *lane) add(task func(done func())) {
	l.tasks = append(l.tasks, task)
	if len(l.tasks) == 1 {
		task(l.next)
	}
}

func (l *lane) next() {
	l.tasks = l.tasks[1:]
	if len(l.tasks) > 0 {
		l.tasks[0](l.next)
	}
}

// A queue holds things to do, by a key and then in the order they were put.
type queue struct {
	items []*item
	puts  int
}

type item struct {
	key   float64
	order int
	do    func()
}

func (q *queue) put(key float64, do func()) {
	q.puts++
	heap.Push(q, &item{key, q.puts, do})
}

func (q *queue) take() *item { return heap.Pop(q).(*item) }

func (q *queue) Len() int      { return len(q.items) }
func (q *queue) Swap(i, j int) { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue) Push(it any)   { q.items = append(q.items, it.(*item)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.items[i], q.items[j]
	return a.key < b.key || a.key == b.key && a.order < b.order
}

func (q *queue) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}
