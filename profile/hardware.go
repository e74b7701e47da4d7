package profile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"
)

// Hardware is what is known of a machine. A zero field is unknown.
type Hardware struct {
	Name string `json:"name"` // the board's, or else the chip's
	Chip string `json:"chip"`
	OS   string `json:"os"`   // as runtime.GOOS
	Arch string `json:"arch"` // as runtime.GOARCH

	// Cores, MemoryBytes and FreeBytes are what this process may use, within
	// its Limits. Cores are logical ones, and page cache counts as free.
	Cores       int   `json:"cores"`
	MemoryBytes int64 `json:"memory_bytes"`
	FreeBytes   int64 `json:"free_bytes"`

	// The whole machine's, whatever the Limits. On a chip with one kind of
	// core, all are fast.
	FastCores       int   `json:"fast_cores"`
	EfficiencyCores int   `json:"efficiency_cores"`
	HostMemoryBytes int64 `json:"host_memory_bytes"`

	Limits Limits   `json:"limits"`
	Vector []string `json:"vector"` // instruction sets, such as avx2 or neon

	Celsius    float64 `json:"celsius"`
	Throttling string  `json:"throttling"` // what is slowing the chip now, if anything

	GPUs       []GPU  `json:"gpus"`
	GPUProblem string `json:"gpu_problem,omitempty"` // why an installed driver gave no answer, or left out a GPU

	// parts holds an ARM chip's part numbers when Name was made from them, so
	// that teaching this package a part's name does not change anyone's ID.
	parts string
}

// Limits are the bounds on this process that are tighter than the machine's
// own. Zero is no limit.
type Limits struct {
	MemoryBytes  int64   `json:"memory_bytes,omitempty"`  // of a cgroup
	CPUQuota     float64 `json:"cpu_quota,omitempty"`     // of a cgroup, in cores
	PinnedCores  int     `json:"pinned_cores,omitempty"`  // by CPU affinity or a cpuset
	AddressBytes int64   `json:"address_bytes,omitempty"` // of a 32-bit process

	// Cgroup is the control group with the least memory left, if that is less
	// than the machine has free. Virtual and Data are ulimit's -v and -d.
	// What is left of those two is this process's alone, so it lowers a [Plan]'s
	// budgets and not the machine's FreeBytes.
	Cgroup  Allowance `json:"cgroup,omitzero"`
	Virtual Allowance `json:"virtual,omitzero"`
	Data    Allowance `json:"data,omitzero"`
}

// addressBytes32 is roughly what a 32-bit process can address.
const addressBytes32 = 3_000_000_000

// ID returns a name that machines of one make and size share, and that never
// changes between runs or releases. It keys remembered speeds; it does not
// identify a worker.
func (h Hardware) ID() string {
	// The size as sold, because the reported one moves with every kernel update.
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%g\x00%d", cmp.Or(h.parts, h.Name), soldGiB(h.MemoryBytes), h.Cores))
	return fmt.Sprintf("hw-%x", sum[:8])
}

// Detect examines this machine. It waits for a GPU's driver until ctx ends,
// and five seconds at most.
func Detect(ctx context.Context) Hardware {
	runtime.GC() // what an earlier run left behind is not in use
	h := detectSystem(ctx)
	h.OS, h.Arch = runtime.GOOS, runtime.GOARCH
	h.Limits.AddressBytes = addressBytes()
	if h.FastCores == 0 {
		h.FastCores, h.Cores = runtime.NumCPU(), runtime.NumCPU()
	}
	h.pin(runtime.NumCPU())
	h.addNVIDIA(ctx)
	return h
}

// DetectMemory is like [Detect] for memory and the limits on it alone, and waits
// for nothing.
func DetectMemory() Hardware {
	h := systemMemory()
	h.Limits.AddressBytes = addressBytes()
	return h
}

// addressBytes returns this process's [Limits.AddressBytes].
func addressBytes() int64 {
	if strconv.IntSize == 32 {
		return addressBytes32
	}
	return 0
}

// DetectRoot is like [Detect] for the Linux machine whose proc and sys folders
// lie under dir. Architecture and cores come from its cpuinfo. NVIDIA's driver
// keeps no figures in files, so it is still this machine's that is asked.
func DetectRoot(ctx context.Context, dir string) Hardware {
	h := tree{os.DirFS(dir)}.hardware()
	h.addNVIDIA(ctx)
	return h
}

// pin confines the machine to n of its cores.
func (h *Hardware) pin(n int) {
	if n > 0 && n < cmp.Or(h.Limits.PinnedCores, h.FastCores+h.EfficiencyCores) {
		h.Limits.PinnedCores = n
		h.Cores = min(h.Cores, n)
	}
}

// ration confines the machine to so many cores' worth of time.
func (h *Hardware) ration(quota float64) {
	if quota > 0 && quota <= float64(h.FastCores+h.EfficiencyCores) {
		h.Limits.CPUQuota = quota
		h.Cores = min(h.Cores, int(math.Ceil(quota)))
	}
}
