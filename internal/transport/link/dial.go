package link

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/wire"
)

// Address completes HOST or HOST:PORT with the default port.
func Address(s string) (string, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host, port = strings.Trim(s, "[]"), strconv.Itoa(wire.DefaultPort)
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || s == "" || strings.ContainsAny(host, "/ ") {
		return "", fmt.Errorf("%q is not an address; write HOST or HOST:PORT, as in 192.168.1.20:%d", s, wire.DefaultPort)
	}
	return net.JoinHostPort(host, port), nil
}

// IsLoopback reports whether a HOST:PORT plainly names this machine's loopback.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || ip.IsUnspecified() || host == "" || strings.EqualFold(host, "localhost")
}

// Dial connects to the coordinator at address. With nil credentials the link is
// plain. Wrong ones show as ErrWrongToken, here or on the first read.
func Dial(ctx context.Context, address string, c *Credentials) (*Conn, error) {
	if c == nil {
		return dial(ctx, address, nil)
	}
	config, err := pinned(c.Key, c.Coordinator)
	if err != nil {
		return nil, err
	}
	return dial(ctx, address, config)
}

// DialToAsk opens a link that serves only for asking to join. It accepts any coordinator,
// whose key is then the link's Peer.
func DialToAsk(ctx context.Context, address string, own ed25519.PrivateKey) (*Conn, error) {
	config, err := accepting(own, func(Pin, bool) bool { return true })
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{askProtocol}
	return dial(ctx, address, config)
}

func dial(ctx context.Context, address string, config *tls.Config) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	tcp, err := discovery.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a coordinator at %s (%w); check that it is running, that the address is the one it printed, and that no firewall blocks the port",
			address, bare(err))
	}
	conn := newConn(tcp, new(Traffic))
	if config == nil {
		return conn, nil
	}
	conn.secure(tls.Client(conn.socket, config))
	if err := conn.tls.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		if errors.Is(err, ErrWrongToken) {
			return nil, WrongToken(address)
		}
		return nil, fmt.Errorf("what listens at %s did not answer as a coordinator (%w); check the address and port", address, err)
	}
	return conn, nil
}

// WrongToken returns ErrWrongToken with its remedy.
func WrongToken(address string) error {
	return fmt.Errorf("%w for the coordinator at %s; use the token that it printed, which is also in its run folder as join-token", ErrWrongToken, address)
}

// OptionalToken parses a token, or returns nil for "", which asks for a plain link.
func OptionalToken(s string) (*Token, error) {
	if s == "" {
		return nil, nil
	}
	token, err := ParseToken(s)
	return &token, err
}
