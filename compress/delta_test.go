package compress

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/compute/raw"
)

// checkedDelta advances replica, and checks that a receiver's does the same.
func checkedDelta(t *testing.T, c Codec, master, replica []float32) []byte {
	t.Helper()
	remote := slices.Clone(replica)
	piece := new(Encoder).AppendDelta([]byte{1, 2}, c, master, replica)[2:]
	if err := new(Decoder).ApplyDelta(remote, piece); err != nil || !sameBits(remote, replica) {
		t.Fatalf("the replicas differ: %v", err)
	}
	return piece
}

// A delta decodes to exact products, so one addition gives the replica's bits.
func TestDeltaIsOneAdditionAndShrinksTheLag(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		for seed := range cases() {
			master := awkward(seed)
			replica := bell(len(master), float32(largest(master))/4, seed+1)
			for i := range master {
				master[i] += replica[i]
			}
			want, lag := slices.Clone(replica), distance(master, replica)
			piece := checkedDelta(t, c, master, replica)
			for i, d := range decoded(t, piece, len(master)) {
				want[i] += d
			}
			if c.Kind == None {
				want = master
			}
			if !slices.Equal(replica, want) {
				t.Fatalf("case %d: the replica is not its old self plus the delta", seed)
			}
			if after := distance(master, replica); lag > 0 && after >= lag {
				t.Fatalf("case %d: the lag went from %v to %v", seed, lag, after)
			}
		}
	})
}

func TestGridErrorIsHalfAStep(t *testing.T) {
	for seed := range cases() {
		master := awkward(seed)
		replica := make([]float32, len(master))
		checkedDelta(t, Codec{Kind: LowBit}, master, replica)
		for base := 0; base < len(master); base += 256 {
			bucket := master[base:min(base+256, len(master))]
			rms := norm(bucket) / math.Sqrt(float64(len(bucket)))
			for i, x := range bucket {
				if abs(replica[base+i]-x) > 1.5*rms*1.112 {
					t.Fatalf("case %d: %v became %v at RMS %v", seed, x, replica[base+i], rms)
				}
			}
		}
	}
}

func TestReplicaReachesAStillMaster(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		for _, master := range [][]float32{{0.3}, filled(10, -0.7), bell(300, 1, 1)} {
			replica := make([]float32, len(master))
			for range 250 {
				checkedDelta(t, c, master, replica)
			}
			if lag := distance(master, replica); lag > 1e-3*norm(master) {
				t.Errorf("%d weights still lag by %v", len(master), lag)
			}
		}
	})
}

func TestUnchangedBucketsKeepTheirBits(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		master := bell(3*bucketSize, 1, 1)
		master[5], master[6] = math.Float32frombits(signBit), math.SmallestNonzeroFloat32
		replica := slices.Clone(master)
		clear(replica[2*bucketSize:])
		checkedDelta(t, c, master, replica)
		if !sameBits(replica[:2*bucketSize], master[:2*bucketSize]) {
			t.Error("weights that had not moved were changed")
		}
	})
}

func TestDeltaOfExtremeWeights(t *testing.T) {
	const huge = math.MaxFloat32
	eachCodec(t, func(t *testing.T, c Codec) {
		master := []float32{huge, -huge, nan, inf, 1, nan}
		replica := []float32{-huge, huge, 2, 3, inf, nan}
		checkedDelta(t, c, master, replica)
		if !allFinite(replica[:4]) || replica[0] == -huge || replica[2] != 2 || replica[3] != 3 {
			t.Errorf("the replica became %v", replica)
		}
	})
}

// Values of nearly one size get a fine grid, on which a piece can have more
// entries than values. Adam's first steps are like that.
func TestDeltaOfNearlyEqualValues(t *testing.T) {
	const n = 4096
	for spread := float32(1); spread < 2; spread += 1.0 / 16 {
		for size := float32(1); size < 2; size += 1.0 / 32 {
			for _, period := range []int{2, 3, 7, 16} {
				master, sent, received := make([]float32, n), make([]float32, n), make([]float32, n)
				for i := range master {
					if master[i] = size; i%period == 0 {
						master[i] *= spread
					}
				}
				piece := new(Encoder).AppendDelta(nil, Codec{Kind: LowBit}, master, sent)
				if err := new(Decoder).ApplyDelta(received, piece); err != nil || !bytes.Equal(raw.Bytes(received), raw.Bytes(sent)) {
					t.Fatalf("size %v, every %dth %v times that: %v", size, period, spread, err)
				}
			}
		}
	}
}
