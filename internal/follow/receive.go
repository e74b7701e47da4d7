package follow

import (
	"errors"
	"fmt"

	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// A receiver reads what a feed sends.
type receiver struct {
	in     *wire.Reader
	pool   *spool.Pool
	ending *Ending // It is nil until the leader has sent it.
}

// next returns the next whole copy.
func (r *receiver) next() (*parcel, error) {
	header, _, err := r.frame()
	if err != nil {
		return nil, err
	}
	if len(header.Parts) == 0 || header.Step < 0 || header.MetricsFrom < 0 {
		return nil, errors.New("the leader sent something other than a copy")
	}
	p := &parcel{message: header, parts: make(map[string]*spool.Buffer)}
	for _, part := range header.Parts {
		if err := r.read(p, part); err != nil {
			p.release()
			return nil, err
		}
	}
	return p, nil
}

func (r *receiver) read(p *parcel, part part) error {
	limit, known := partLimits[part.Name]
	if !known || p.parts[part.Name] != nil {
		return fatal{fmt.Errorf("the leader sent a part named %.40q, which this swarm does not expect; use the same swarm on both", part.Name)}
	}
	if part.Size < 0 || part.Size > limit {
		return fatal{fmt.Errorf("the leader's %s has %d bytes, and the limit is %d", part.Name, part.Size, limit)}
	}
	buffer := r.pool.New()
	p.parts[part.Name] = buffer
	for buffer.Len() < part.Size {
		_, chunk, err := r.frame()
		if err != nil {
			return err
		}
		if len(chunk) == 0 || buffer.Len()+int64(len(chunk)) > part.Size {
			return fmt.Errorf("the leader's %s does not have the size that it gave", part.Name)
		}
		if _, err := buffer.Write(chunk); err != nil {
			return fmt.Errorf("the leader's %s: %w", part.Name, err)
		}
	}
	return nil
}

// frame returns the next header or chunk, and notes an ending on the way.
func (r *receiver) frame() (message, []byte, error) {
	for {
		switch t, _, err := r.in.Next(); {
		case err != nil:
			return message{}, nil, err
		case t == wire.TypeChunk:
			var chunk wire.Chunk
			err := r.in.Decode(&chunk, chunkSize)
			return message{}, chunk.Data, err
		case t != wire.TypeCopy:
			continue
		}
		switch m, err := decode(r.in); {
		case m.Refusal != "":
			return m, nil, fatal{errors.New(status.Label(m.Refusal))}
		case m.End != nil:
			r.ending = m.End
		default:
			return m, nil, err
		}
	}
}
