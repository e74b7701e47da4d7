package compress

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// An exact piece is its values as float32.

func appendExact(dst []byte, values []float32) ([]byte, error) {
	dst, body := extend(append(dst, formatExact), 4*len(values))
	return dst, copyFinite(body, raw.Bytes(values))
}

func decodeExact(dst []float32, src []byte, act action) error {
	if len(src) != 4*len(dst) {
		return malformed("%d bytes for %d float32 values", len(src), len(dst))
	}
	switch act {
	case overwrite:
		return copyFinite(raw.Bytes(dst), src)
	case accumulate:
		kernel.AddFloats(dst, src)
	case verify:
		if kernel.MaxMagnitude(src) >= infinityBits {
			return ErrNotFinite
		}
	}
	return nil
}

func copyFinite(dst, src []byte) error {
	if kernel.CopyFloats(dst, src) >= infinityBits {
		return ErrNotFinite
	}
	return nil
}
