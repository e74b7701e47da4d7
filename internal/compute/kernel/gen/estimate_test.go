package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// cores names LLVM's model of each Raspberry Pi's core. LLVM has none for the
// Cortex-A76 but a copy of the A57's, so its server variant stands in.
var cores = [][2]string{{"A53", "cortex-a53"}, {"A72", "cortex-a72"}, {"A76", "neoverse-n1"}}

// BenchmarkNEON estimates, with llvm-mca, how busy each hot routine's longest inner
// loop keeps the vector unit: its vector arithmetic per cycle, over that of
// multiply-adds that touch no memory. Every load is taken to hit the cache.
func BenchmarkNEON(b *testing.B) {
	for _, tool := range []string{"llvm-objdump", "llvm-mca"} {
		if _, err := exec.LookPath(tool); err != nil {
			b.Skipf("needs %s, from LLVM 17 or later", tool)
		}
	}
	binary := filepath.Join(b.TempDir(), "kernel.test")
	build := exec.Command("go", "test", "-c", "-o", binary, "..")
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	output(b, build)

	peak := longestLoop(b, binary, "spin")
	for _, routine := range []string{
		"multiplyPanel", "multiplyPanelT", "multiplyPair", "multiplyPairT", "causalSoftmax", "causalSoftmaxBackward",
		"softmax", "swiGLU", "swiGLUBackward", "rmsNorm", "rmsNormBackward", "adamW",
	} {
		b.Run(routine, func(b *testing.B) {
			loop := longestLoop(b, binary, routine)
			b.ReportMetric(0, "ns/op")
			for _, core := range cores {
				b.ReportMetric(100*loop.rate(b, core[1])/peak.rate(b, core[1]), "%-of-"+core[0])
			}
		})
	}
}

// A loop is the instructions of one turn, without the branch back.
type loop []string

var (
	instruction = regexp.MustCompile(`(?m)^ *([0-9a-f]+):\s+(.*)$`)
	branch      = regexp.MustCompile(`^(?:b|b\.\w+|cbn?z|tbn?z)\s.*?0x([0-9a-f]+) <`)
	arithmetic  = regexp.MustCompile(`^\w+\s+v\d+\.`)
	totalCycles = regexp.MustCompile(`Total Cycles:\s+(\d+)`)
)

// longestLoop returns, of a routine's loops with no branch inside, the first with the most arithmetic.
func longestLoop(b *testing.B, binary, routine string) (longest loop) {
	symbol := "github.com/swarm/swarm/internal/compute/kernel." + routine + "NEON.abi0"
	listing := output(b, exec.Command("llvm-objdump", "--no-show-raw-insn", "--disassemble-symbols="+symbol, binary))
	var addresses []string
	var sinceBranch loop
	for _, line := range instruction.FindAllStringSubmatch(listing, -1) {
		target := branch.FindStringSubmatch(line[2])
		if target == nil {
			addresses, sinceBranch = append(addresses, line[1]), append(sinceBranch, line[2])
			continue
		}
		if start := slices.Index(addresses, target[1]); start >= 0 && sinceBranch[start:].work() > longest.work() {
			longest = sinceBranch[start:]
		}
		addresses, sinceBranch = nil, nil
	}
	if longest == nil {
		b.Fatalf("%s has no loop", symbol)
	}
	return longest
}

func (l loop) work() (instructions int) {
	for _, text := range l {
		if arithmetic.MatchString(text) && !strings.HasPrefix(text, "mov") {
			instructions++
		}
	}
	return instructions
}

// rate returns the vector arithmetic per cycle on one of LLVM's models.
func (l loop) rate(b *testing.B, cpu string) float64 {
	const turns = 200
	mca := exec.Command("llvm-mca", "-mtriple=aarch64", "-mcpu="+cpu, "-iterations="+strconv.Itoa(turns))
	mca.Stdin = strings.NewReader("top:\n" + strings.Join(l, "\n") + "\nb.gt top\n")
	cycles, err := strconv.ParseFloat(totalCycles.FindStringSubmatch(output(b, mca))[1], 64)
	if err != nil {
		b.Fatal(err)
	}
	return float64(turns*l.work()) / cycles
}

func output(b *testing.B, cmd *exec.Cmd) string {
	b.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}
