package doctor

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

func TestLink(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &link.Server{
		Identity: link.NewIdentity(), Traffic: new(link.Traffic), Refused: func(net.Addr, error) {},
		Handle: func(conn *link.Conn, _ func()) {
			in := wire.NewReader(conn)
			if _, _, err := in.Next(); err == nil {
				_ = link.AnswerProbes(in, wire.NewWriter(conn), 0)
			}
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()

	o := Options{Root: root(t, nil), Speed: 10, Model: shape(t, job.Options{}), Coordinator: listener.Addr().String()}
	examine := func(id *link.Identity) (*Link, string) {
		o.Token = id.Token().String()
		r := Examine(t.Context(), o)
		text, _ := show(t, r)
		return r.Link, text
	}
	if l, text := examine(server.Identity); !l.OK || l.UpBytesPerSecond <= 0 || l.DownBytesPerSecond <= 0 ||
		l.LowBitSeconds >= l.ExactSeconds || !strings.Contains(text, "the token is right") {
		t.Errorf("with the right token: %+v", l)
	}
	if l, _ := examine(link.NewIdentity()); l.OK || !strings.Contains(l.Problem, "token") {
		t.Errorf("with a wrong token: %+v", l)
	}
	stop()
	if err := <-served; err != nil {
		t.Fatal(err)
	}
	if l, text := examine(server.Identity); l.OK || !strings.Contains(text, "failed: ") {
		t.Errorf("with nothing listening: %+v", l)
	}
}
