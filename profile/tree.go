package profile

import (
	"cmp"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"unicode"
)

// Limits on what a tree may hold, each far above any real machine's.
const (
	maxFileBytes   = 16 << 20 // cpuinfo takes under 4 KiB a core
	maxCores       = 1 << 13
	maxMemoryBytes = 1 << 50 // "no limit" in a cgroup is some number above this
	maxNameLength  = 128
)

// A tree is a Linux machine's files, live or copied, under any system. Its
// methods return zero for whatever is missing or garbled.
type tree struct{ fs.FS }

func (t tree) hardware() Hardware {
	cpu := parseCPUInfo(t.text("proc/cpuinfo"))
	h := Hardware{OS: "linux", Arch: cpu.arch(), Chip: cpu.chip(), Vector: cpu.vector(), Cores: len(cpu.numbers)}
	h.Name = cmp.Or(
		cleanName(t.text("sys/firmware/devicetree/base/model")),
		cleanName(t.text("proc/device-tree/model")),
		cleanName(cpu.first["Model"]),
	)
	if h.Name == "" {
		h.Name = h.Chip
		if cpu.modelName() == "" {
			h.parts = strings.Join(cpu.distinctParts(), " ")
		}
	}
	if h.Arch == "arm" || h.Arch == "386" {
		h.Limits.AddressBytes = addressBytes32
	}
	h.EfficiencyCores = t.efficiencyCores(cpu)
	h.FastCores = h.Cores - h.EfficiencyCores

	groups := t.cgroups()
	t.readMemory(&h, groups)
	h.ration(groups.cpuQuota())
	h.pin(groups.cpuset())
	h.pin(listLength(fields(t.text("proc/self/status"))["Cpus_allowed_list"]))

	h.Celsius = t.celsius()
	h.Throttling = t.throttling(h.Celsius)
	h.GPUs = t.tegra(h.FreeBytes)
	return h
}

// load returns all of a Load but its FreeBytes.
func (t tree) load() Load {
	gpuLoad, _ := t.tegraLoad()
	celsius := t.celsius()
	return Load{
		ProcessBytes: kibibytes(fields(t.text("proc/self/status"))["VmRSS"]),
		Celsius:      celsius,
		Throttled:    t.throttling(celsius) != "",
		GPULoad:      gpuLoad,
	}
}

// readMemory fills in the machine's memory, and the limits on it.
func (t tree) readMemory(h *Hardware, groups cgroups) {
	info := fields(t.text("proc/meminfo"))
	size := func(key string) int64 { return kibibytes(info[key]) }
	host := size("MemTotal")
	free := host
	switch {
	case info["MemAvailable"] != "":
		free = size("MemAvailable")
	case info["MemFree"] != "": // before Linux 3.14, and under WSL 1
		free = size("MemFree") + size("Buffers") + max(size("Cached")-size("Shmem"), 0) + size("SReclaimable")
	}
	h.HostMemoryBytes, h.MemoryBytes, h.FreeBytes = host, host, min(free, host)
	limit, fullest := groups.memory()
	if limit > 0 && (host == 0 || limit < host) {
		h.MemoryBytes, h.Limits.MemoryBytes = limit, limit
	}
	if limit > 0 && (host == 0 || fullest.FreeBytes < h.FreeBytes) {
		h.FreeBytes, h.Limits.Cgroup = fullest.FreeBytes, fullest
	}
	h.Limits.Virtual, h.Limits.Data = t.ulimits()
}

// text returns a file's content without the space around it. It opens only
// regular files, since a pipe would block for good.
func (t tree) text(name string) string {
	if info, err := fs.Stat(t.FS, name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := t.Open(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxFileBytes))
	return strings.TrimSpace(string(data))
}

func (t tree) number(name string) int64 { return natural(t.text(name)) }

func (t tree) glob(patterns ...string) []string {
	var names []string
	for _, pattern := range patterns {
		found, _ := fs.Glob(t.FS, pattern) // fails only for a malformed pattern
		names = append(names, found...)
	}
	return names
}

// fields parses "key: value" lines.
func fields(text string) map[string]string {
	m := make(map[string]string)
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, ":"); ok {
			m[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return m
}

// natural parses a number from 1 to maxMemoryBytes, and returns 0 for all else.
func natural(s string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
	if err != nil || n < 0 || n > maxMemoryBytes {
		return 0
	}
	return n
}

// kibibytes turns "948304 kB" into bytes.
func kibibytes(s string) int64 {
	if n := natural(strings.TrimSuffix(s, "kB")) << 10; n <= maxMemoryBytes {
		return n
	}
	return 0
}

// listLength counts the cores in a list such as "0-3,8".
func listLength(list string) int {
	var n int64
	for span := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		if err1 != nil || err2 != nil || last < first {
			return 0
		}
		n += int64(last-first) + 1
	}
	return int(min(n, maxCores))
}

// cleanName makes one short printable line of a name, which ends at a NUL.
func cleanName(s string) string {
	s, _, _ = strings.Cut(s[:min(len(s), maxNameLength)], "\x00")
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool {
		return r == ' ' || r == unicode.ReplacementChar || !unicode.IsPrint(r)
	}), " ")
}
