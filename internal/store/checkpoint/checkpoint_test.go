package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
	"testing"
)

func sample(tb testing.TB) []byte {
	var file bytes.Buffer
	if err := Encode(&file, []byte(`{"step":7}`), [][]byte{[]byte("weights"), nil, []byte("moments")}); err != nil {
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

func TestNewerVersionIsNotTakenForDamage(t *testing.T) {
	newer := sample(t)
	newer[len(magic)] = version + 1
	if _, err := parseBytes(sealed(newer[:len(newer)-4])); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "newer swarm") {
		t.Error(err)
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
