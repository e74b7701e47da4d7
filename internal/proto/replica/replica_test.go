package replica

import "testing"

// The checksum is part of the protocol, so it is the same on every machine. The
// value is from the reference C library.
func TestChecksum(t *testing.T) {
	weights := make([]float32, 5000)
	for i := range weights {
		weights[i] = float32(i) / 4
	}
	if got, want := Checksum(weights, []byte("buffers")), uint64(0x75377b774b58ddd3); got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
}
