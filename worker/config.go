package worker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/profile"
)

const (
	auto       = "auto"
	on         = "on"
	maxThreads = 1024
)

// ErrConfig is in the error for any setting that can never work.
var ErrConfig = errors.New("bad setting")

// Config describes a worker. Each field but PrivateLink, Model and Log is the flag of
// the same name, and its zero value is that flag's default.
type Config struct {
	Coordinator string

	// With none of these, the worker asks to join.
	Token, TokenFile string
	Insecure         bool

	CoordinatorKey string
	Discovery      string
	StateDir       string

	// PrivateLink, if not nil, leads to one of the coordinator's PrivateLinks. It is the worker's
	// first link, and has no TLS. Any other is dialled as usual. The caller closes it after Run.
	PrivateLink net.Conn

	Name      string
	Profile   string
	Threads   int
	BatchSize int
	MaxMemory int64

	QuantizeBase string

	// SampleCache is the most bytes of samples to keep for later epochs. A negative
	// number keeps none, as 0 does on the command line.
	SampleCache int64

	// The worker's own copy of the job's data, which saves sending samples.
	Data, EvalData, Tokenizer string

	Engine, Device string
	Script, Python string

	// Model, if not nil, is the program's own, for a coordinator whose model is
	// "torch". It has its own data, and the caller closes it. A new run starts from
	// the weights that its first worker's engine holds at that moment.
	Model engine.Engine

	Stay        bool
	GiveUpAfter time.Duration
	Gossip      string
	CacheDir    string

	Log zerolog.Logger
}

// check returns c with its defaults filled in.
func (c Config) check() (Config, error) {
	host, _ := os.Hostname()
	c.Name, c.Engine, c.Device = cmp.Or(c.Name, host), cmp.Or(c.Engine, auto), cmp.Or(c.Device, auto)
	c.QuantizeBase = cmp.Or(c.QuantizeBase, auto)
	c.CoordinatorKey = strings.ToLower(c.CoordinatorKey)
	err := cmp.Or(c.fault(), discovery.Check(c.Discovery))
	if err == nil && c.Coordinator != "" {
		c.Coordinator, err = link.Address(c.Coordinator)
	}
	if err == nil {
		_, err = link.OptionalToken(c.Token)
	}
	if err == nil && c.Profile != "" {
		_, err = profile.Parse(c.Profile)
	}
	if err == nil && c.Gossip != gossip.Off {
		_, err = gossip.Bind(c.Gossip, netip.IPv4Unspecified())
	}
	if err != nil {
		return c, fmt.Errorf("%w%.0w", err, ErrConfig) // ErrConfig adds no text.
	}
	for flag, path := range map[string]string{"script": c.Script, "data": c.Data, "eval-data": c.EvalData} {
		if _, err := os.Stat(path); path != "" && err != nil {
			return c, fmt.Errorf("cannot use --%s: %w", flag, err)
		}
	}
	return c, nil
}

func (c Config) fault() error {
	switch {
	case c.Coordinator == "" && (c.Discovery == discovery.Off || c.Insecure && c.Token == "" && c.TokenFile == ""):
		return errors.New("give --coordinator the address that the coordinator printed; it is not looked for under --discovery off or --insecure")
	case c.CoordinatorKey != "" && !c.asks():
		return errors.New("--coordinator-key is for a worker that asks to join; a token names its coordinator already, and --insecure checks no key")
	case c.CoordinatorKey != "" && !link.IsFingerprint(c.CoordinatorKey):
		return fmt.Errorf("--coordinator-key is %.40q; it must be the 24 letters and digits that the coordinator printed as its key", c.CoordinatorKey)
	case c.Threads < 0 || c.Threads > maxThreads:
		return fmt.Errorf("--threads is %d; it must be from 1 to %d", c.Threads, maxThreads)
	case c.BatchSize < 0 || c.BatchSize > handshake.MaxBatch:
		return fmt.Errorf("--batch-size is %d; it must be from 1 to %d", c.BatchSize, handshake.MaxBatch)
	case c.MaxMemory < 0 || c.GiveUpAfter < 0:
		return errors.New("--max-memory and --give-up-after cannot be negative")
	case !slices.Contains([]string{auto, "native", "torch"}, c.Engine):
		return fmt.Errorf("--engine is %q; it must be auto, native or torch", c.Engine)
	case !slices.Contains([]string{auto, "cpu", "cuda", "mps"}, c.Device):
		return fmt.Errorf("--device is %q; it must be auto, cpu, cuda or mps", c.Device)
	case !slices.Contains([]string{auto, on, "off"}, c.QuantizeBase):
		return fmt.Errorf("--quantize-base is %q; it must be auto, on or off", c.QuantizeBase)
	case c.Engine == "native" && c.Script != "":
		return errors.New("a --script runs in PyTorch; leave out --engine native")
	case c.Engine == "native" && c.wantsGPU():
		return fmt.Errorf("the native engine runs on the CPU; leave out --engine native to use --device %s", c.Device)
	}
	return nil
}

func (c Config) asks() bool     { return c.Token == "" && c.TokenFile == "" && !c.Insecure }
func (c Config) wantsGPU() bool { return c.Device == "cuda" || c.Device == "mps" }
func (c Config) ownModel() bool { return c.Script != "" || c.Model != nil }

// token returns nil for a plain link. The file is read for each dial, since a
// coordinator may write it at any time.
func (c Config) token() (*link.Token, error) {
	text := c.Token
	if text == "" && c.TokenFile != "" {
		data, err := os.ReadFile(c.TokenFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, tokenError{fmt.Errorf("reading --token-file: %w", err)}
		}
		text = strings.TrimSpace(string(data))
		if text == "" {
			return nil, fmt.Errorf("there is no join token in %s yet; the coordinator writes one in its --out as join-token", c.TokenFile)
		}
	}
	token, err := link.OptionalToken(text)
	if err != nil {
		return nil, tokenError{fmt.Errorf("%s: %w", c.TokenFile, err)}
	}
	return token, nil
}
