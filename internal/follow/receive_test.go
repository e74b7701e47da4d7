package follow

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

func stream(frames ...wire.Message) []byte {
	var b bytes.Buffer
	for _, frame := range frames {
		_ = wire.NewWriter(&b).Send(frame)
	}
	return b.Bytes()
}

func chunk(text string) wire.Message { return &wire.Chunk{Data: []byte(text)} }

func header(parts ...part) wire.Message { return message{Parts: parts}.frame() }

func receiving(t *testing.T, data []byte) *receiver {
	return &receiver{in: wire.NewReader(bytes.NewReader(data)), pool: spool.NewPool(t.TempDir(), 1<<20)}
}

var interrupted = stream(
	header(part{checkpointPart, 7}, part{rundir.Metrics, 0}), chunk("wei"),
	wire.Empty(wire.TypeHeartbeatAck), message{End: &Ending{State: status.Finished, Step: 9}}.frame(), chunk("ghts"),
)

func TestEndingMayComeInsideACopy(t *testing.T) {
	r := receiving(t, interrupted)
	p, err := r.next()
	if err != nil {
		t.Fatal(err)
	}
	defer p.release()
	if got, _ := io.ReadAll(p.reader(checkpointPart)); string(got) != "weights" || r.ending.Step != 9 {
		t.Errorf("the checkpoint is %q, and the ending %+v", got, r.ending)
	}
}

func TestBadCopiesAreRefused(t *testing.T) {
	for want, data := range map[string][]byte{
		"does not expect":  stream(header(part{"../identity", 1}), chunk("x")),
		"limit":            stream(header(part{rundir.Peers, 1 << 30})),
		"size that it":     stream(header(part{checkpointPart, 2}), chunk("abc")),
		"other than a":     stream(chunk("abc")),
		"EOF":              stream(header(part{checkpointPart, 4}), chunk("abc")),
		"has one\uFFFDnow": stream(message{Refusal: "has one\nnow"}.frame()),
	} {
		if _, err := receiving(t, data).next(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, without %q", err, want)
		}
	}
}

func FuzzReceiver(f *testing.F) {
	f.Add(interrupted)
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := receiving(t, data).next()
		if err != nil {
			return
		}
		defer p.release()
		for _, part := range p.Parts {
			if _, known := partLimits[part.Name]; !known || p.parts[part.Name].Len() != part.Size {
				t.Errorf("%+v is accepted with %d bytes", part, p.parts[part.Name].Len())
			}
		}
	})
}
