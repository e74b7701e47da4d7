package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/wire"
)

// besideTorch pins the benchmark and a PyTorch process to one core. The function
// that it returns has PyTorch time an operation, in seconds.
func besideTorch(b *testing.B) func(request string) float64 {
	cmd := onCores("1").python(b, "peer.py", "serve")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		fmt.Fprintln(in, "quit")
		_ = cmd.Wait()
	})
	var core unix.CPUSet
	core.Set(1)
	runtime.LockOSThread() // and never unlocked, so the pinned thread ends with the benchmark
	if err := unix.SchedSetaffinity(0, &core); err != nil {
		b.Fatal(err)
	}
	replies := json.NewDecoder(bufio.NewReader(out))
	return func(request string) float64 {
		var reply struct{ Seconds float64 }
		fmt.Fprintln(in, request)
		if err := replies.Decode(&reply); err != nil {
			b.Fatal(err)
		}
		return reply.Seconds
	}
}

func secondsPerCall(call func()) float64 {
	call()
	began, calls := time.Now(), 0.0
	for ; time.Since(began) < 30*time.Millisecond; calls++ {
		call()
	}
	return time.Since(began).Seconds() / calls
}

func normals(n int) []float32 {
	rng, values := rand.New(rand.NewPCG(1, 2)), kernel.Floats(n)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return values
}

// BenchmarkMatMul covers each linear layer's forward pass and both its gradients.
// Packing is counted, on both sides.
func BenchmarkMatMul(b *testing.B) {
	torch := besideTorch(b)
	random := func(rows, cols int) kernel.Matrix { return kernel.Dense(normals(rows*cols), rows, cols) }
	logs := map[string][]float64{}
	kernel.NewTeam(1).Run(1, func(t *kernel.Thread) {
		for _, l := range [][3]int{ // rows, outputs, inputs
			{256, 128, 128}, {256, 352, 128}, {256, 128, 352}, {2048, 128, 128}, {2048, 352, 128}, // llama-small
			{256, 384, 384}, {256, 1024, 384}, {256, 384, 1024}, // llama-medium
			{512, 256, 784}, {512, 128, 256}, // mlp
		} {
			x, w, y := random(l[0], l[2]), random(l[1], l[2]), random(l[0], l[1])
			for form, factors := range map[string][2]kernel.Matrix{"NT": {x, w.T()}, "NN": {y, w}, "TN": {y.T(), x}} {
				left, right := factors[0], factors[1]
				product := random(left.Rows, right.Cols)
				var ratios []float64
				for range *pairs {
					ours := secondsPerCall(func() { t.MatMul(product, left, right, kernel.Set) })
					ratios = append(ratios, torch(fmt.Sprint(form, " ", left.Rows, right.Cols, left.Cols))/ours)
				}
				for _, key := range []string{form, "all"} {
					logs[key] = append(logs[key], math.Log(median(ratios)))
				}
			}
		}
	})
	for form, values := range logs {
		var sum float64
		for _, v := range values {
			sum += v
		}
		report(b, "x-MKL-"+form, math.Exp(sum/float64(len(values))))
	}
}

// BenchmarkEncode codes 16M normal values, in the pieces that a link carries.
func BenchmarkEncode(b *testing.B) {
	torch := besideTorch(b)
	values, other := normals(1<<24), normals(1<<24)
	var encoder compress.Encoder
	var decoder compress.Decoder
	pieces := make([][]byte, len(values)/wire.PieceValues)
	eachPiece := func(code func(i int, values, other []float32) error) func() float64 {
		return func() float64 {
			return secondsPerCall(func() {
				for i := range pieces {
					start, end := i*wire.PieceValues, (i+1)*wire.PieceValues
					if err := code(i, values[start:end], other[start:end]); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
	encode := func(c compress.Codec) func() float64 {
		return eachPiece(func(i int, values, _ []float32) (err error) {
			pieces[i], err = encoder.Append(pieces[i][:0], c, values, uint64(i))
			return err
		})
	}
	paired(b, "fp16-x-copy", func() float64 { return secondsPerCall(func() { copy(other, values) }) }, encode(compress.Codec{Kind: compress.FP16}))
	paired(b, "top1%-x-PyTorch", func() float64 { return torch("topk") }, encode(compress.Codec{Kind: compress.TopK, Ratio: 0.01}))
	paired(b, "qsgd-x-PyTorch", func() float64 { return torch("qsgd") }, encode(compress.Codec{Kind: compress.QSGD}))

	lowBit, gigabytes := compress.Codec{Kind: compress.LowBit}, func() float64 { return 4e-9 * float64(len(values)) }
	paired(b, "lowbit-encode-GB/s", gigabytes, encode(lowBit))
	paired(b, "lowbit-decode-GB/s", gigabytes, eachPiece(func(i int, _, dst []float32) error { return decoder.Decode(dst, pieces[i]) }))
	sent := len(pieces)
	paired(b, "lowbit-delta-encode-GB/s", gigabytes, eachPiece(func(i int, _, replica []float32) error {
		// Each round has other weights for a piece, so its replica never catches up.
		master := values[(i+sent/len(pieces))%len(pieces)*wire.PieceValues:][:wire.PieceValues]
		pieces[i], sent = encoder.AppendDelta(pieces[i][:0], lowBit, master, replica), sent+1
		return nil
	}))
	paired(b, "lowbit-delta-apply-GB/s", gigabytes, eachPiece(func(i int, _, replica []float32) error { return decoder.ApplyDelta(replica, pieces[i]) }))
}
