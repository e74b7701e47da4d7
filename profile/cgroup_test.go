package profile

import (
	"fmt"
	"testing"
)

func TestContainerLimits(t *testing.T) {
	const cg = "sys/fs/cgroup/"
	n := func(bytes int64) string { return fmt.Sprintln(bytes) }
	for kind, c := range map[string]struct {
		files          files
		memory, free   int64
		cores, threads int
	}{
		"v2 in its own namespace": {files{
			"proc/self/cgroup": "0::/\n", cg + "memory.max": n(gib), cg + "cpu.max": "200000 100000\n",
			cg + "memory.current": n(700 * mib), cg + "memory.stat": "anon 1\nfile " + n(600*mib) + "shmem " + n(100*mib),
		}, gib, 824 * mib, 2, 2},
		"v2 on an ancestor": {files{
			"proc/self/cgroup": "0::/pods/a/b\n", cg + "pods/a/b/memory.max": "max\n", cg + "pods/a/b/cpu.max": "max 100000\n",
			cg + "pods/a/memory.max": n(2 * gib), cg + "pods/cpu.max": "75000 50000\n",
			cg + "pods/memory.max": n(8 * gib), cg + "pods/memory.current": n(7 * gib),
		}, 2 * gib, gib, 2, 2},
		"memory.high": {files{cg + "memory.max": "max", cg + "memory.high": n(16 * gib)}, 16 * gib, 16 * gib, 32, 30},
		"v1 under Docker, with no mount table": {files{
			"proc/self/cgroup":                  "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n",
			cg + "memory/memory.limit_in_bytes": n(gib), cg + "memory/memory.usage_in_bytes": n(gib),
			cg + "memory/memory.stat":           "cache 0\ntotal_cache " + n(512*mib),
			cg + "cpu,cpuacct/cpu.cfs_quota_us": "50000\n", cg + "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, gib, 512 * mib, 1, 1},
		"v1 mounted elsewhere": {files{
			"proc/self/cgroup":               "5:memory:/lxc/c1/job\n0::/\n",
			"proc/self/mountinfo":            "40 36 0:36 /lxc/c1 /cg/m rw shared:9 - cgroup cgroup rw,memory\n",
			"cg/m/job/memory.limit_in_bytes": n(4 * gib),
		}, 4 * gib, 4 * gib, 32, 30},
		"v1 on a hidden ancestor": {files{
			cg + "memory/memory.limit_in_bytes": "9223372036854771712", cg + "memory/memory.stat": "hierarchical_memory_limit " + n(gib),
		}, gib, gib, 32, 30},
		"outside its namespace": {files{"proc/self/cgroup": "0::/../../x\n", cg + "memory.max": n(gib)}, gib, gib, 32, 30},
		"over its limit":        {files{cg + "memory.max": n(gib), cg + "memory.current": n(2 * gib)}, gib, 0, 32, 30},
		"above the host's":      {files{cg + "memory.max": n(512 * gib), cg + "cpu.max": "6400000 100000"}, 126 * gib, 100 * gib, 32, 32},
		"cpuset":                {files{cg + "cpuset.cpus.effective": "0-2,8\n"}, 126 * gib, 100 * gib, 4, 4},
		"v1 cpuset":             {files{cg + "cpuset/cpuset.cpus": "4,5\n"}, 126 * gib, 100 * gib, 2, 2},
		"affinity":              {files{"proc/self/status": "Cpus_allowed_list:\t0-2\n"}, 126 * gib, 100 * gib, 3, 3},
		"room for hot-plugging": {files{"proc/self/status": "Cpus_allowed_list:\t0-239\n"}, 126 * gib, 100 * gib, 32, 32},
	} {
		h := server.with(c.files).hardware()
		p := SafeUse(h)
		if h.MemoryBytes != c.memory || h.FreeBytes != c.free || h.Cores != c.cores || p.Threads != c.threads || p.MemoryBudget != max(c.free*7/10, 1) {
			t.Errorf("%s: %d threads and a budget of %d on %+v", kind, p.Threads, p.MemoryBudget, h)
		}
		if h.HostMemoryBytes != 126*gib || h.FastCores != 32 {
			t.Errorf("%s: the host's own figures changed: %+v", kind, h)
		}
	}
}

func TestProfileFollowsLimits(t *testing.T) {
	limits := files{"sys/fs/cgroup/memory.max": "1073741824\n", "sys/fs/cgroup/cpu.max": "200000 100000\n"}
	graviton := server.with(files{"proc/cpuinfo": cpuinfo(0, 32, arm64Core("0xd0c"))})
	for want, f := range map[Profile]files{Server: server, Unknown: server.with(limits), RPi3: graviton.with(limits)} {
		if got, reason := classify(f.hardware()); got != want {
			t.Errorf("got %s (%s), want %s", got, reason, want)
		}
	}
}

func TestEverySpellingOfNoLimit(t *testing.T) {
	for _, none := range []string{"max", "-1", "9223372036854771712", "9223372036854710272", "18446744073709551615", "junk"} {
		h := server.with(files{
			"sys/fs/cgroup/memory.max": none, "sys/fs/cgroup/memory/memory.limit_in_bytes": none,
			"sys/fs/cgroup/cpu.max": none + " 100000", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": none,
		}).hardware()
		if h.Limits != (Limits{}) || h.MemoryBytes != 126*gib || h.Cores != 32 {
			t.Errorf("%q: %+v", none, h)
		}
	}
}
