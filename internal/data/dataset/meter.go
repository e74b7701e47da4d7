package dataset

import (
	"context"
	"io"
)

// A meter counts the bytes read from some files, and stops when ctx ends.
type meter struct {
	ctx         context.Context
	report      func(done, total int64)
	done, total int64
	reported    int64
}

func newMeter(ctx context.Context, report func(done, total int64), files []file) *meter {
	m := &meter{ctx: ctx, report: report}
	for _, f := range files {
		m.total += f.size
	}
	return m
}

func (m *meter) add(n int64) error {
	const every = 1 << 20
	m.done += n
	if m.report != nil && m.done-m.reported >= every && m.done < m.total {
		m.reported = m.done
		m.report(m.done, m.total)
	}
	return m.ctx.Err()
}

func (m *meter) finish() {
	if m.report != nil {
		m.report(m.total, m.total)
	}
}

type metered struct {
	r io.Reader
	m *meter
}

func (r metered) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	if stop := r.m.add(int64(n)); stop != nil {
		return n, stop
	}
	return n, err
}
