package link

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A stored identity must give the same token and keys in every release.
func TestIdentityVersion1(t *testing.T) {
	id, err := LoadIdentity("testdata/identity-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	const want = "swarm1_kzdvvj2umnduyauf35o36k6kw462mujvra46tn3uqgzovmihocggizlgm5ugs2tlnrww433qofzhg5dv"
	token, err := ParseToken(" " + want + "\r\n")
	if err != nil || token != id.Token() || token.String() != want {
		t.Errorf("the token is %v, %v", id.Token(), err)
	}
	if got := [2][4]byte{[4]byte(token.GossipKey()), [4]byte(token.workerKey())}; got != ([2][4]byte{{0x52, 0x7, 0xab, 0xc1}, {0xca, 0xbb, 0x86, 0x74}}) {
		t.Errorf("the derived keys begin %#v", got)
	}
}

func TestIdentityIsMadeOnceAndKeptPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "identity")
	first, err := LoadIdentity(path)
	if err != nil {
		t.Fatal(err)
	}
	second, err := LoadIdentity(path)
	if info, _ := os.Stat(path); err != nil || second.Token() != first.Token() || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, mode %v", err, info.Mode())
	}
	if _, err := LoadIdentity("link_test.go"); err == nil {
		t.Error("source code passed for an identity")
	}
}

// A Pi that boots in 1970 can join because no certificate has dates to check.
func TestCertificatesCarryNoUsableDates(t *testing.T) {
	id := NewIdentity()
	config, err := pinned(id.key(), PinOf(id.key()))
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	if err != nil || certificate.NotAfter.After(time.Unix(0, 0)) {
		t.Fatalf("%v, %v", certificate.NotAfter, err)
	}
	state := tls.ConnectionState{PeerCertificates: []*x509.Certificate{certificate}}
	if err := config.VerifyConnection(state); err != nil {
		t.Errorf("a pinned key that expired before 1970 is refused: %v", err)
	}
	if other, _ := pinned(id.key(), PinOf(NewIdentity().key())); other.VerifyConnection(state) == nil {
		t.Error("another key is accepted")
	}
}

func TestAddress(t *testing.T) {
	for in, want := range map[string]string{
		"lab": "lab:7100", "lab:9": "lab:9", "10.0.0.2": "10.0.0.2:7100", "fd00::2": "[fd00::2]:7100", "[fd00::2]:9": "[fd00::2]:9",
		"": "", "lab:0": "", "lab:port": "", "http://lab:7100": "",
	} {
		if got, err := Address(in); got != want || (err != nil) != (want == "") {
			t.Errorf("Address(%q) = %q, %v", in, got, err)
		}
	}
}

func TestJoinCommandUsesAnInterfaceThatOthersCanReach(t *testing.T) {
	var all []interfaceAddress
	for line := range strings.SplitSeq("lo 127.0.1.1/8,docker0 172.17.0.1/16,wg0 10.8.0.2/24,office 10.9.0.2/32,ts 100.101.2.3/10,wlan0 fe80::1/64,wlan0 fd00::5/64,wlan0 192.168.1.20/24", ",") {
		name, ip, _ := strings.Cut(line, " ")
		all = append(all, interfaceAddress{name, net.FlagRunning, netip.MustParsePrefix(ip)})
	}
	all = slices.Insert(all, 1, interfaceAddress{"unplugged", 0, netip.MustParsePrefix("10.0.0.1/8")},
		interfaceAddress{"work", net.FlagRunning | net.FlagPointToPoint, netip.MustParsePrefix("10.7.0.2/24")})
	lone := rank(slices.Clone(all[:1]))
	if got := fmt.Sprint(rank(all), lone); got != "[192.168.1.20 fd00::5 10.7.0.2 10.8.0.2 10.9.0.2 100.101.2.3 10.0.0.1 172.17.0.1] [127.0.0.1]" {
		t.Error(got)
	}
}

func FuzzToken(f *testing.F) {
	f.Add(NewIdentity().Token().String())
	f.Add("swarm1_")
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil && token.String() != strings.TrimSpace(text) {
			t.Errorf("%q reads as %v", text, token)
		}
	})
}
