package spool

import "sync"

// A Stream is a Buffer that is read while it is still being written, one write at
// a time, by any number of readers.
type Stream struct {
	*Buffer

	mu     sync.Mutex
	grown  sync.Cond
	ends   []int64 // of each write
	closed bool
	err    error
}

// NewStream returns an empty Stream with one reference.
func (p *Pool) NewStream() *Stream {
	s := &Stream{Buffer: p.New()}
	s.grown.L = &s.mu
	return s
}

// Write never fails, so that the writer can finish its own work. Readers and Close
// hear of any failure.
func (s *Stream) Write(p []byte) (int, error) {
	_, err := s.Buffer.Write(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends, s.err = append(s.ends, s.Len()), err
	s.grown.Broadcast()
	return len(p), nil
}

// Close says that the last write has been made.
func (s *Stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.grown.Broadcast()
	return s.err
}

// EachWrite calls use with the offset and length of every write, waiting for each,
// until the stream is closed.
func (s *Stream) EachWrite(use func(offset int64, length int) error) error {
	for i, start := 0, int64(0); ; i++ {
		end, ok, err := s.await(i)
		if ok {
			err = use(start, int(end-start))
		}
		if !ok || err != nil {
			return err
		}
		start = end
	}
}

// await returns where write i ends, if there is one.
func (s *Stream) await(i int) (end int64, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i >= len(s.ends) && !s.closed {
		s.grown.Wait()
	}
	if i >= len(s.ends) || s.err != nil {
		return 0, false, s.err
	}
	return s.ends[i], true, nil
}
