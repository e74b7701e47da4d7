package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// maxWritingLine is far above a prompt that fills a long context.
const maxWritingLine = 4 << 20

// ReplayWritings hands use the lines of samples.jsonl up to step. Those after it, or after a
// damaged one, are dropped at the first AppendWriting.
func (s *Store) ReplayWritings(step int64, use func(status.Writing)) {
	file, err := os.Open(s.Path(rundir.Samples))
	if err != nil {
		return
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxWritingLine)
	for lines.Scan() {
		var w status.Writing
		if json.Unmarshal(lines.Bytes(), &w) != nil || w.Step > step {
			return
		}
		use(w)
		s.writingsSize += int64(len(lines.Bytes())) + 1
	}
}

// AppendWriting adds a line to samples.jsonl.
func (s *Store) AppendWriting(w status.Writing) {
	s.queue.add(func() {
		if err := s.appendWriting(w); err != nil {
			s.report(fmt.Errorf("cannot write %s: %w", rundir.Samples, s.explain(err, 0)))
		}
	})
}

func (s *Store) appendWriting(w status.Writing) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // People read this file, and chats are full of angle brackets.
	if err := encoder.Encode(w); err != nil {
		return err
	}
	file, err := os.OpenFile(s.Path(rundir.Samples), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(line.Bytes(), s.writingsSize)
	if err == nil {
		s.writingsSize += int64(line.Len())
	}
	return errors.Join(err, file.Truncate(s.writingsSize), file.Close())
}
