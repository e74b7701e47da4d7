package compress

import (
	"fmt"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// Twenty rounds give these checksums, of the gradients' bytes, the deltas'
// bytes and the replica, on every architecture and with or without assembly.
var golden = map[string]string{
	"none":    "7ac4ce5bf87cb396 5d5a9f5b525ac384 d72d0f8a8781bedc",
	"fp16":    "c6a3e25ca93c365c bc701e44a5976aa4 39461f09b93e1674",
	"lowbit":  "79972a99fd601412 1d328cfee4a9bbd2 4a239b553973687a",
	"grid":    "3a80afb8f733a18b 60dfa4c0ca2df212 625a808b8e2623b2",
	"coarse":  "cb063b5e3e8a1ecf 864d67e211e04525 32cb53f47d5d3c0e",
	"topk10":  "eb9ac01011731894 ec1c116c51d2eb86 2e2426a5ecc983da",
	"topk1":   "9f2b58be9439e4b0 19c1571ea73a5178 5d5722b636b906b7",
	"topk100": "5a4837bdf44c24a7 154fd43d31905561 82a85c340b5ffc8c",
	"qsgd8":   "6f621948f62cf1dc 69e40215c33965df 112c24d8cdfb2332",
	"qsgd2":   "f8bb9dfc5262fffd 7599d9ccd4af8005 9abf931ecd45accf",
	"qsgd3":   "5c398db9b9dea7a2 b505a43488a4f14b 811b28c383389d85",
	"qsgd4":   "c3e2ffbd8fa55bc5 0dd047b9b1d3a0f4 7e5a98a05def26db",
	"qsgd5":   "ee63c7231dd45201 955dd4a30623f11a 666ca3ec1250e35a",
	"qsgd6":   "c616861210fa8359 2355fc26b0e71dd2 8b88a433a80f2f7c",
	"qsgd7":   "52529eb2b5e76fc7 751216aba96ef733 784c7968f1b45464",
}

func TestGolden(t *testing.T) {
	for _, set := range kernel.Names() {
		t.Run(set, func(t *testing.T) {
			defer kernel.Use(set)()
			testGolden(t)
		})
	}
}

func testGolden(t *testing.T) {
	const n = 2*bucketSize + 333
	eachCodec(t, func(t *testing.T, c Codec) {
		var e Encoder
		var up, down []byte
		master := bell(n, 0.02, 100)
		replica, feedback := slices.Clone(master), NewFeedback(n, 0.9)
		for round := range uint64(20) {
			piece := encoded(t, c, heavy(n, round), round)
			if round%2 == 1 {
				piece, _ = feedback.Append(&e, nil, c, 0, heavy(n, round), round)
				feedback.Commit()
			}
			up = append(up, piece...)
			for i, g := range decoded(t, piece, n) {
				master[i] -= float32(0.002 * g)
			}
			down = append(down, checkedDelta(t, c, master, replica)...)
		}
		if got := fmt.Sprintf("%016x %016x %016x", xxh3.Hash(up), xxh3.Hash(down), xxh3.Hash(raw.Bytes(replica))); got != golden[name(c)] {
			t.Errorf("got %q: %q,", name(c), got)
		}
	})
}
