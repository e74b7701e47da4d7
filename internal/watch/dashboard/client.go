package dashboard

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	defaultPort   = "7101"
	maxReplyBytes = 64 << 20
	maxErrorBytes = 512
	readTimeout   = 10 * time.Second // for a reply, or between two events
)

// ErrUnreachable means that no coordinator answered, or that it stopped answering.
var ErrUnreachable = errors.New("no answer from a coordinator")

// ErrRefused means that the coordinator wants a key, or another one.
var ErrRefused = errors.New("refused")

// httpClient is the default one, but resolves .local names in a static build too.
var httpClient = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: discovery.Dial, IdleConnTimeout: ioTimeout}}

// Client reads and controls a run from another process.
type Client struct {
	base url.URL
	key  string
}

// NewClient takes HOST, HOST:PORT or the link that the coordinator printed,
// whose key is used if there is no token.
func NewClient(address, token string) (*Client, error) {
	if addr, _ := netip.ParseAddr(address); addr.Is6() {
		address = "[" + address + "]"
	}
	link := address
	bare := !strings.Contains(address, "://")
	if bare {
		link = "http://" + address
	}
	u, err := url.Parse(link)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is neither HOST:PORT nor a dashboard's link", address)
	}
	if bare { // the coordinator's own ":7101" works too
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), defaultPort))
	}
	key := cmp.Or(controlKey(token), u.Query().Get("key"))
	return &Client{url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}, key}, nil
}

// Status returns the run's status now.
func (c *Client) Status(ctx context.Context) (*status.Run, error) {
	reply, err := c.call(ctx, http.MethodGet, "status", readTimeout)
	if err != nil {
		return nil, err
	}
	return c.decode(reply)
}

// Lines returns the run's telemetry lines. HITS counts from the last call by anyone.
func (c *Client) Lines(ctx context.Context) (string, error) {
	reply, err := c.call(ctx, http.MethodGet, "lines", readTimeout)
	return string(reply), err
}

// Control gives a command, and returns the status after it.
func (c *Client) Control(ctx context.Context, command status.Command) (*status.Run, error) {
	reply, err := c.call(ctx, http.MethodPost, string(command), controlTimeout)
	if err != nil {
		return nil, err
	}
	return c.decode(reply)
}

// Access returns who asks to join, and who has been let in.
func (c *Client) Access(ctx context.Context) (status.Access, error) {
	return callFor[status.Access](ctx, c, http.MethodGet, "access")
}

// Approve lets in the worker that shows a code.
func (c *Client) Approve(ctx context.Context, code string) (status.Request, error) {
	return callFor[status.Request](ctx, c, http.MethodPost, "approve?code="+url.QueryEscape(code))
}

// Remove takes back the approval of the worker with that name or key.
func (c *Client) Remove(ctx context.Context, worker string) (status.Approved, error) {
	return callFor[status.Approved](ctx, c, http.MethodPost, "remove?worker="+url.QueryEscape(worker))
}

func callFor[T any](ctx context.Context, c *Client, method, name string) (result T, err error) {
	reply, err := c.call(ctx, method, name, ioTimeout)
	if err == nil && json.Unmarshal(reply, &result) != nil {
		err = fmt.Errorf("what %s sent is not a swarm coordinator's answer", c.base.Host)
	}
	return result, err
}

// Watch shows each new status until the run is over or show fails.
func (c *Client) Watch(ctx context.Context, show func(*status.Run) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(readTimeout, cancel)
	defer silence.Stop()

	body, err := c.open(ctx, http.MethodGet, "stream")
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxReplyBytes)
	var data []byte
	for lines.Scan() {
		silence.Reset(readTimeout)
		// An event counts only once its blank line shows that it is whole.
		if line := lines.Bytes(); len(line) > 0 {
			if rest, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
				data = append(data[:0], rest...)
			}
			continue
		}
		if len(data) == 0 {
			continue
		}
		run, err := c.decode(data)
		if err != nil {
			return err
		}
		if err := show(run); err != nil || run.State.Final() {
			return err
		}
		data = data[:0]
	}
	return fmt.Errorf("%w at %s: the connection ended", ErrUnreachable, c.base.Host)
}

func (c *Client) call(ctx context.Context, method, name string, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.open(ctx, method, name)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, body, maxReplyBytes))
}

func (c *Client) open(ctx context.Context, method, name string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base.JoinPath("api").String()+"/"+name, nil)
	if err != nil {
		return nil, err
	}
	if c.key != "" {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base.Host, errors.Unwrap(err))
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // the status line is enough without it
	why := status.Printable(strings.TrimSpace(string(text)))
	if resp.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%w by %s: %s", ErrRefused, c.base.Host, why)
	}
	if resp.StatusCode == http.StatusUnprocessableEntity {
		return nil, errors.New(why)
	}
	return nil, fmt.Errorf("%s answered %s: %s", c.base.Host, http.StatusText(resp.StatusCode), why)
}

func (c *Client) decode(reply []byte) (*status.Run, error) {
	var run status.Run
	if err := json.Unmarshal(reply, &run); err != nil || run.State == "" {
		return nil, fmt.Errorf("what %s sent is not a swarm run's status", c.base.Host)
	}
	return &run, nil
}
