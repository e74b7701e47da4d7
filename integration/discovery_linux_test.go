package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
)

func TestTwoCoordinatorsEachGetOnlyTheirOwnWorkers(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	var hosts []*machine
	for _, name := range []string{"red", "blue"} {
		host := l.machine(name)
		r := host.coordinate(slowJob...)
		l.machine(name+"-worker").toy("", r.token)
		hosts = append(hosts, host)
		if name == "red" { // A coordinator's own machine finds it too.
			host.toy("", r.token)
			host.awaitSamples(name)
		}
	}
	for _, host := range hosts {
		host.awaitSamples(host.name + "-worker")
	}
	for _, host := range hosts {
		s := host.status()
		for _, w := range s.Workers {
			if !strings.HasPrefix(w.Name, host.name) || strings.HasPrefix(w.Address, "127.") {
				t.Errorf("%s has %s, at %s", host.name, w.Name, w.Address)
			}
		}
		if n := s.Counts[status.CountRefusedLink]; n > 0 {
			t.Errorf("%s was dialled by %d who are not its own", host.name, n)
		}
	}
}

// The workers must move because they have found it elsewhere, and not because their links time out.
func TestWorkersFollowTheCoordinatorToANewAddress(t *testing.T) {
	t.Parallel()
	for _, gossip := range []string{"", "off"} {
		t.Run("gossip="+gossip, func(t *testing.T) {
			t.Parallel()
			l := newLAN(t)
			host := l.machine("host")
			r := host.coordinate(append([]string{"--gossip=" + gossip, "--min-workers", "2"}, slowJob...)...)
			workers := []*process{l.machine("unaddressed").toy("", r.token), l.machine("addressed").toy(r.address, r.token)}
			awaitStep(t, host.out, 3)

			host.readdress("192.168.7.200")
			for _, w := range workers {
				w.output.await(t, `a coordinator answers at 192\.168\.7\.200:7100(?s:.*)joined the run at 192\.168\.7\.200:7100`)
			}
			host.awaitSamples("unaddressed")
			if s := host.awaitSamples("addressed"); len(s.Workers) != 2 {
				t.Errorf("the workers are now %+v", s.Workers)
			}
		})
	}
}

func TestLocalNamesResolveInTheStaticBuild(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	host, other := l.machine("pi1"), l.machine("pi2")
	r := host.coordinate(append([]string{"--http", ":7101"}, slowJob...)...)
	other.toy("Pi1.local", r.token)
	awaitStep(t, host.out, 1)
	if out := other.swarm("status", "--http", "pi1.local", "--token", r.token).succeeds(); !strings.Contains(out, "pi2") {
		t.Errorf("the status is\n%s", out)
	}
	p := other.swarm("worker", "--coordinator", "pi9.local", "--token", r.token, "--give-up-after", "1ms")
	if p.exitCode() != 1 || !strings.Contains(p.output.String(), "no machine answers to the name pi9.local") {
		t.Errorf("a name that nobody has gives\n%s", &p.output)
	}
}

func TestWorkerSaysWhenNothingIsAnnounced(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	host, other := l.machine("host"), l.machine("other")
	r := host.coordinate("--demo", "--discovery", "off")
	for _, args := range [][]string{{"--token", r.token}, nil} {
		p := other.swarm(append([]string{"worker", "--give-up-after", "1ms"}, args...)...)
		if out := p.output.String; p.exitCode() != 1 || !strings.Contains(out(), "blocks multicast") || !strings.Contains(out(), "--coordinator") {
			t.Errorf("with %v, the worker says\n%s", args, out())
		}
	}
}

func TestPrintedAddressIsTheLANs(t *testing.T) {
	t.Parallel()
	m := &machine{lan: &lan{tb: t}, name: "laptop", netns: newNamespace(t), home: t.TempDir(), out: t.TempDir()}
	for i, name := range []string{"docker0", "tun0", "wlan0"} {
		shell(t, "ip -n %s link add %s type veth peer name end%d", m.netns, name, i)
		shell(t, "ip -n %s address add 10.%d.0.1/24 dev %s", m.netns, i, name)
		for _, end := range []string{name, fmt.Sprint("end", i)} {
			shell(t, "ip -n %s link set %s up", m.netns, end)
		}
	}
	eventually(t, "the links to come up", func() bool {
		out, _ := place{"ip", "-n", m.netns}.command("link", "show", "up").Output()
		return strings.Count(string(out), "state UP") == 6
	})
	r := m.coordinate("--demo")
	if r.address != "10.2.0.1:7100" || !strings.Contains(r.output.String(), "also at 10.1.0.1:7100, 10.0.0.1:7100.") {
		t.Errorf("the coordinator says\n%s", &r.output)
	}
}
