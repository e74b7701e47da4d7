package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"strings"
	"testing"
)

func sample(tb testing.TB) []byte {
	var file bytes.Buffer
	if err := write(&file, []byte(`{"step":7}`), [][]byte{[]byte("weights"), nil, []byte("moments")}); err != nil {
		tb.Fatal(err)
	}
	return file.Bytes()
}

func parseBytes(data []byte) (*Checkpoint, error) {
	return parse(bytes.NewReader(data), int64(len(data)))
}

// sealed gives data a right checksum.
func sealed(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(bytes.Clone(data), crc32.Checksum(data, castagnoli))
}

func TestRoundTrip(t *testing.T) {
	c, err := parseBytes(sample(t))
	if err != nil {
		t.Fatal(err)
	}
	if c.Fill([][]byte{make([]byte, 6), nil, make([]byte, 7)}) == nil {
		t.Error("sections of other lengths were filled")
	}
	sections := [][]byte{make([]byte, 7), nil, make([]byte, 7)}
	if err := c.Fill(sections); err != nil || string(bytes.Join(sections, nil)) != "weightsmoments" || string(c.State) != `{"step":7}` {
		t.Errorf("%q, %s, %v", sections, c.State, err)
	}
}

func TestEveryCutAndEveryFlippedBitIsDamage(t *testing.T) {
	data := sample(t)
	for i := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[i/8] ^= 1 << (i % 8)
		for _, spoilt := range [][]byte{flipped, data[:i/8]} {
			if _, err := parseBytes(spoilt); !errors.Is(err, ErrDamaged) {
				t.Fatalf("%q: %v", spoilt, err)
			}
		}
	}
}

func TestLoadNeverStartsOverInSilence(t *testing.T) {
	newer := sample(t)
	newer[len(magic)] = version + 1
	for word, data := range map[string][]byte{"every checkpoint": []byte("junk"), "newer swarm": sealed(newer[:len(newer)-4])} {
		s := Store(t.TempDir())
		if err := os.WriteFile(s.path(3), data, 0o644); err != nil {
			t.Fatal(err)
		}
		err := s.Load(func(*Checkpoint) error { return nil }, func(error) {})
		if _, statErr := os.Stat(s.path(3)); err == nil || !strings.Contains(err.Error(), word) || statErr != nil {
			t.Errorf("%v, want %q; the file: %v", err, word, statErr)
		}
	}
}

// The checksum is made right, so that the fuzzer gets past it.
func FuzzCheckpoint(f *testing.F) {
	data := sample(f)
	f.Add(data[:len(data)-4])
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseBytes(sealed(data))
		if err != nil {
			return
		}
		var sections [][]byte
		for _, n := range c.sections {
			sections = append(sections, make([]byte, n))
		}
		if err := c.Fill(sections); err != nil {
			t.Errorf("an accepted file cannot be read: %v", err)
		}
	})
}
