package pairing

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// A door is a coordinator's port, with a desk behind it.
type door struct {
	*Desk
	t        *testing.T
	address  string
	identity *link.Identity
}

func newDoor(t *testing.T) *door {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	d := &door{t: t, address: listener.Addr().String(), identity: link.NewIdentity()}
	d.Desk = NewDesk(d.identity.Credentials().Coordinator, newApprovals(t), func(status.Request) {})
	server := &link.Server{
		Identity: d.identity, Traffic: new(link.Traffic), Approved: d.approvals.Has, Refused: func(net.Addr, error) {},
		Ask:    func(conn *link.Conn, admitted func()) { _ = d.Serve(conn, admitted) },
		Handle: func(conn *link.Conn, _ func()) { _, _ = io.WriteString(conn, "weights") },
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return d
}

func newApprovals(t *testing.T) *Approvals {
	a, err := OpenApprovals(filepath.Join(t.TempDir(), "identity"))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func newAsker(name string) *Asker {
	_, key, _ := ed25519.GenerateKey(nil)
	return &Asker{Key: key, Name: name}
}

// ask returns the code that a shows, or "" if it was turned away, and where its result will come.
func (d *door) ask(a *Asker, hide bool) (string, <-chan error) {
	shown, result := make(chan string, 1), make(chan error, 1)
	go func() {
		defer close(shown)
		_, err := a.Ask(d.t.Context(), d.address, Terms{Judge: func(link.Pin) (bool, error) { return hide, nil }, Show: func(code string) { shown <- code }})
		result <- err
	}()
	return <-shown, result
}

// gives returns what a worker with a's key gets on an ordinary link.
func (d *door) gives(a *Asker) string {
	conn, err := link.Dial(d.t.Context(), d.address, &link.Credentials{Key: a.Key, Coordinator: d.own})
	if err != nil {
		d.t.Fatal(err)
	}
	defer conn.Close()
	got, _ := io.ReadAll(conn)
	return string(got)
}

func TestOnlyTheWorkerWithTheCodeIsLetIn(t *testing.T) {
	d, pi, twin := newDoor(t), newAsker("pi\x1b[2J\n"), newAsker("pi")
	code, result := d.ask(pi, false)
	twinCode, _ := d.ask(twin, false)
	if waiting := d.Waiting(); len(waiting) != 2 || waiting[0].Code != code || waiting[1].Code != twinCode || code == twinCode || waiting[0].Name != "pi\uFFFD[2J\uFFFD" {
		t.Fatalf("the workers show %s and %s, and the desk has %+v", code, twinCode, waiting)
	}
	if got := d.gives(pi); got != "" {
		t.Errorf("before its approval, it gets %q", got)
	}
	if _, err := d.Approve(t.Context(), " "+strings.ReplaceAll(code, "-", " ")); err != nil || <-result != nil {
		t.Fatal(err)
	}
	if d.gives(pi) != "weights" || d.gives(twin) != "" {
		t.Errorf("the one that was approved gets %q, and the other %q", d.gives(pi), d.gives(twin))
	}
	if err := d.approvals.Remove(link.PinOf(pi.Key)); err != nil || d.gives(pi) != "" {
		t.Errorf("once it is removed (%v), it gets %q", err, d.gives(pi))
	}
}

func TestHiddenDigitsCannotBeSearchedFor(t *testing.T) {
	d, pi := newDoor(t), newAsker("pi")
	code, result := d.ask(pi, true)
	wrong := code[:len(code)-1] + string('0'+(code[len(code)-1]-'0'+1)%10)
	for range maxGuesses {
		if _, err := d.Approve(t.Context(), wrong); err == nil {
			t.Fatal("wrong digits are accepted")
		}
	}
	if _, err := d.Approve(t.Context(), code); err == nil || !strings.Contains((<-result).Error(), "too many") || d.gives(pi) != "" {
		t.Errorf("after %d guesses, the right digits give %v", maxGuesses, err)
	}
}

// open makes a request by hand, and returns the desk's answers to its two messages.
func (d *door) open(promised, revealed []byte) (conn *link.Conn, first message, err error) {
	conn, err = link.DialToAsk(d.t.Context(), d.address, newAsker("").Key)
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { _ = conn.Close() })
	x := newExchange(conn)
	if first, err = x.call(message{Commitment: commit(promised)}); err != nil {
		return conn, first, err
	}
	_ = x.send(message{Nonce: revealed})
	return conn, first, nil
}

func TestAskerIsBoundToItsNonce(t *testing.T) {
	d := newDoor(t)
	conn, _, _ := d.open(newNonce(), newNonce())
	if _, err := newExchange(conn).receive(); err == nil || !strings.Contains(err.Error(), "promised") || len(d.Waiting()) > 0 {
		t.Errorf("another nonce than the promised one gives %v", err)
	}
}

// Whoever stands between the two ends has a link to each, and passes on both nonces.
func TestCodeBindsTheKeysAndTheLink(t *testing.T) {
	d, nonce := newDoor(t), newNonce()
	one, _, _ := d.open(nonce, nonce)
	two, _, _ := d.open(nonce, nonce)
	codes := make(map[string]bool)
	for _, c := range []struct {
		conn                *link.Conn
		worker, coordinator link.Pin
	}{{one, link.Pin{1}, link.Pin{2}}, {two, link.Pin{1}, link.Pin{2}}, {one, link.Pin{3}, link.Pin{2}}, {one, link.Pin{1}, link.Pin{3}}} {
		code, err := linkCode(c.conn, c.worker, c.coordinator, nonce, nonce)
		if err != nil || codes[code] {
			t.Errorf("the code %s comes twice (%v)", code, err)
		}
		codes[code] = true
	}
}

func TestAskerGetsOnlyANonceAndSignsOfLife(t *testing.T) {
	d, nonce := newDoor(t), newNonce()
	conn, first, err := d.open(nonce, nonce)
	if want := handshake.Encode(message{Nonce: first.Nonce}); err != nil || !bytes.Equal(handshake.Encode(first), want) {
		t.Fatalf("the first answer is %+v (%v)", first, err)
	}
	_ = wire.NewWriter(conn).Send(&wire.Register{ID: "pi", Version: wire.Version2, Tail: []byte("{}")})
	var want bytes.Buffer
	_ = wire.NewWriter(&want).Send(handshake.Document(wire.TypeAsk, message{}))
	if got, _ := io.ReadAll(conn); !bytes.Equal(got, want.Bytes()) {
		t.Errorf("an asker that tries to register gets %q", got)
	}
}

func TestAskersAreLimitedInNumberAndRate(t *testing.T) {
	d := newDoor(t)
	d.limiter = rate.NewLimiter(rate.Every(time.Hour), maxPerAddress+1)
	for range maxPerAddress {
		d.ask(newAsker("pi"), false)
	}
	for _, want := range []string{"too many machines wait", "a second"} {
		if code, result := d.ask(newAsker("pi"), false); code != "" || !strings.Contains((<-result).Error(), want) {
			t.Errorf("one more is not refused with %q", want)
		}
	}
	if n := len(d.Waiting()); n != maxPerAddress {
		t.Errorf("%d wait", n)
	}
}

func TestMergeKeepsTheNewerWordOnEachWorker(t *testing.T) {
	ours, theirs := newApprovals(t), newApprovals(t)
	both, removed, onlyOurs, onlyTheirs := link.Pin{1}, link.Pin{2}, link.Pin{3}, link.Pin{4}
	for a, keys := range map[*Approvals][]link.Pin{ours: {both, removed, onlyOurs}, theirs: {both, removed, onlyTheirs}} {
		for _, key := range keys {
			_ = a.add(key, "pi")
		}
	}
	stale, _ := theirs.Bytes()
	_ = theirs.Remove(removed)
	fresh, _ := theirs.Bytes()
	if err := errors.Join(ours.Merge(fresh), ours.Merge(stale)); err != nil || !ours.Has(both) || ours.Has(removed) || !ours.Has(onlyOurs) || !ours.Has(onlyTheirs) {
		list, _ := ours.List()
		t.Errorf("the list is %+v (%v)", list, err)
	}
}

func TestStoredFilesOpen(t *testing.T) {
	k, err := OpenKeyring("testdata")
	if err != nil {
		t.Fatal(err)
	}
	a, err := OpenApprovals("testdata/identity")
	if err != nil || !a.Has(link.PinOf(k.Key())) || a.Has(link.Pin{}) || !k.Knows(link.Pin{7}) || k.Coordinators[0].Address != "192.168.1.20:7100" {
		t.Errorf("the keyring is %+v, and the approvals give %v", k, err)
	}
	if got := link.PinOf(k.Key()).Fingerprint(); got != "m5lw2fiz64pbdpipsomwb2a7" {
		t.Errorf("its fingerprint is %s", got)
	}
}

func TestDamagedFilesAreNamedAndKept(t *testing.T) {
	dir := t.TempDir()
	for name, open := range map[string]func() error{
		keyringName:         func() error { _, err := OpenKeyring(dir); return err },
		"identity.approved": func() error { _, err := OpenApprovals(filepath.Join(dir, "identity")); return err },
	} {
		path := filepath.Join(dir, name)
		_ = os.WriteFile(path, []byte(`{"version": 1, "wor`), 0o600)
		err := open()
		if kept, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path) || len(kept) != 19 {
			t.Errorf("%s gives %v, and then holds %s", name, err, kept)
		}
	}
}

func TestWorkersThatStartTogetherShareOneKey(t *testing.T) {
	dir, keys := filepath.Join(t.TempDir(), "swarm"), make([]string, 8)
	var workers sync.WaitGroup
	for i := range keys {
		workers.Go(func() {
			if k, err := OpenKeyring(dir); err == nil && k.Remember(Coordinator{Key: link.Pin{byte(i)}}) == nil {
				keys[i] = string(k.Seed)
			}
		})
	}
	workers.Wait()
	k, _ := OpenKeyring(dir)
	if len(k.Coordinators) != len(keys) || slices.ContainsFunc(keys, func(key string) bool { return key != string(k.Seed) }) {
		t.Errorf("%d coordinators are remembered, and the keys are %x", len(k.Coordinators), keys)
	}
}

func FuzzCode(f *testing.F) {
	f.Add("1234-5678")
	f.Add("1234 5678 901234")
	f.Add("12x4-5678")
	f.Fuzz(func(t *testing.T, typed string) {
		if code, hidden, err := parseCode(typed); err == nil && !regexp.MustCompile(`^\d{4}-\d{4}(-\d{6})?$`).MatchString(format(code, hidden)) {
			t.Errorf("%q is read as %q and %q", typed, code, hidden)
		}
	})
}

func FuzzApprovals(f *testing.F) {
	stored, _ := os.ReadFile("testdata/identity.approved")
	f.Add(stored)
	f.Fuzz(func(t *testing.T, data []byte) {
		a := newApprovals(t)
		_ = a.Merge(data)
		if _, err := a.List(); err != nil {
			t.Errorf("a merge has left a file that cannot be read: %v", err)
		}
	})
}
