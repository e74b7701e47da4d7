package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

func shell(tb testing.TB, format string, args ...any) {
	tb.Helper()
	line := strings.Fields(fmt.Sprintf(format, args...))
	if out, err := exec.Command(line[0], line[1:]...).CombinedOutput(); err != nil {
		tb.Fatalf("%v: %v\n%s", line, err, out)
	}
}

var namespaces atomic.Int64

// newNamespace makes a network namespace that has only its loopback, and returns its name.
func newNamespace(tb testing.TB) string {
	tb.Helper()
	binary(tb)
	needRoot(tb, "to make network namespaces")
	name := fmt.Sprintf("swarm-%d-%d", os.Getpid(), namespaces.Add(1))
	if out, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); err != nil {
		tb.Skipf("cannot make a network namespace with iproute2: %v %s", err, out)
	}
	tb.Cleanup(func() { shell(tb, "ip netns delete %s", name) })
	shell(tb, "ip -n %s link set lo up", name)
	return name
}

// A lan is a switch in a namespace of its own, so nothing that its machines send can leave it.
type lan struct {
	tb        testing.TB
	namespace string
	machines  int
}

func newLAN(tb testing.TB) *lan {
	l := &lan{tb: tb, namespace: newNamespace(tb)}
	for _, name := range []string{"switch", "island"} {
		shell(tb, "ip -n %s link add %s type bridge mcast_snooping 0", l.namespace, name)
		shell(tb, "ip -n %s link set %s up", l.namespace, name)
	}
	return l
}

// A machine has a network, a host name and a home folder of its own.
type machine struct {
	*lan
	name, ip    string
	netns, port string // its namespace, and its port on the switch
	home, out   string
}

func (l *lan) machine(name string) *machine {
	l.machines++
	m := &machine{
		lan: l, name: name, ip: fmt.Sprint("192.168.7.", l.machines), netns: newNamespace(l.tb), port: fmt.Sprint("port", l.machines),
		home: l.tb.TempDir(), out: l.tb.TempDir(),
	}
	shell(l.tb, "ip -n %s link add eth0 type veth peer name %s netns %s", m.netns, m.port, l.namespace)
	shell(l.tb, "ip -n %s link set %s master switch up", l.namespace, m.port)
	shell(l.tb, "ip -n %s address add %s/24 dev eth0", m.netns, m.ip)
	shell(l.tb, "ip -n %s link set eth0 up", m.netns)
	return m
}

// plug moves the machine's cable to the "switch" or to the "island", which has no way to it.
func (m *machine) plug(bridge string) {
	shell(m.tb, "ip -n %s link set %s master %s", m.namespace, m.port, bridge)
}

func (m *machine) readdress(ip string) {
	shell(m.tb, "ip -n %s address del %s/24 dev eth0", m.netns, m.ip)
	shell(m.tb, "ip -n %s address add %s/24 dev eth0", m.netns, ip)
	m.ip = ip
}

// place starts a command on the machine. Each program in the chain becomes the next, so
// signals reach the last.
func (m *machine) place() place {
	return place{
		"ip", "netns", "exec", m.netns, "unshare", "--uts", "sh", "-c", `echo "$0" >/proc/sys/kernel/hostname && exec "$@"`, m.name,
		"env", "SWARM_DISCOVERY=on", "SWARM_THREADS=1", "HOME=" + m.home, "XDG_CONFIG_HOME=",
	}
}

func (m *machine) swarm(args ...string) *process {
	m.tb.Helper()
	return m.place().swarm(m.tb, args...)
}

// coordinate starts a coordinator with the default ports.
func (m *machine) coordinate(args ...string) *run {
	m.tb.Helper()
	return awaitCoordinator(m.swarm(slices.Concat([]string{"coordinator", "--out", m.out}, args)...), m.out)
}

// control runs a command that needs the token of the machine's coordinator.
func (m *machine) control(args ...string) *process {
	m.tb.Helper()
	return m.swarm(append(args, "--token-file", m.out+"/"+rundir.JoinToken)...)
}

// await waits until the machine's coordinator has a status that satisfies is, and returns it.
func (m *machine) await(what string, is func(*status.Run) bool) (s *status.Run) {
	m.tb.Helper()
	eventuallyEvery(m.tb, what, 200*time.Millisecond, func() bool {
		s = new(status.Run)
		out, err := m.place().command(binary(m.tb), "status", "--json").Output()
		return err == nil && json.Unmarshal(out, s) == nil && is(s)
	})
	return s
}

func (m *machine) status() *status.Run {
	m.tb.Helper()
	return m.await("a status", func(*status.Run) bool { return true })
}

// awaitSamples waits until the named worker has done more samples there than it has now.
func (m *machine) awaitSamples(name string) *status.Run {
	m.tb.Helper()
	before := row(m.status(), name).Samples
	return m.await(name+" to work for "+m.name, func(s *status.Run) bool { return row(s, name).Samples > before })
}

// slowJob is a run of the toy that never ends, and costs little processor time.
var slowJob = []string{"--model", "torch", "--steps", "1000000", "--global-batch", "24", "--optimizer", "sgd", "--lr", "0.5", "--compress", "none"}

// toy starts a worker that has the toy. Its address may be empty, and so may its token.
func (m *machine) toy(address, token string) *process {
	m.tb.Helper()
	return startCommand(m.tb, m.place().command(os.Args[0], toyCommand, "", address, token))
}
