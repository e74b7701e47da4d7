package profile

import (
	"fmt"
	"strings"
	"testing"
)

// mapped is the status of a process that has mapped 1,250 MiB, of which 80 are data.
const mapped = "VmSize:\t 1280000 kB\nVmData:\t   81920 kB\n"

func ulimits(data, virtual string) string {
	return fmt.Sprintf("Max data size             %-20s unlimited            bytes\n"+
		"Max stack size            8388608              unlimited            bytes\n"+
		"Max address space         %-20s unlimited            bytes\n", data, virtual)
}

func TestMappedFilesCountAgainstAddressSpaceAndNotData(t *testing.T) {
	data := SafeUse(server.with(files{"proc/self/limits": ulimits(fmt.Sprint(gib), "unlimited"), "proc/self/status": mapped}).hardware())
	if !data.Fits(600*mib, 10*gib) || data.Fits(700*mib, 0) {
		t.Errorf("under ulimit -d of 1 GiB: %+v", data)
	}
	virtual := SafeUse(server.with(files{"proc/self/limits": ulimits("unlimited", fmt.Sprint(2*gib)), "proc/self/status": mapped}).hardware())
	if !virtual.Fits(500*mib, 200*mib) || virtual.Fits(500*mib, 300*mib) {
		t.Errorf("under ulimit -v of 2 GiB: %+v", virtual)
	}
}

func TestPlanNamesTheLimitThatBinds(t *testing.T) {
	const cg = "sys/fs/cgroup/"
	n := func(bytes int64) string { return fmt.Sprintln(bytes) }
	for kind, c := range map[string]struct {
		files                  files
		profile, limit, remedy string
	}{
		"no limit": {
			nil,
			"126 GiB, which counts as 128 GiB, and 32 cores", "the machine has 100 GiB free", "close other programs",
		},
		"a small machine": {
			files{"proc/meminfo": meminfo(180*mib, 90*mib)},
			"180 MiB and 32 cores", "the machine has 90 MiB free", "close other programs",
		},
		"a small container": {
			files{cg + "memory.max": n(24 * mib), cg + "memory.current": n(5 * mib)},
			"a limit of 24 MiB and 32 cores", "the container's memory limit is 24 MiB, of which 19 MiB is left", "mem_limit",
		},
		"a container on a full host": {
			files{cg + "memory.max": n(8 * gib), "proc/meminfo": meminfo(126*gib, gib)},
			"a limit of 8.0 GiB and 32 cores", "the machine has 1.0 GiB free", "close other programs",
		},
		"a full ancestor": {
			files{"proc/self/cgroup": "0::/a/b\n", cg + "a/b/memory.max": n(2 * gib), cg + "a/memory.max": n(8 * gib), cg + "a/memory.current": n(7 * gib)},
			"a limit of 2.0 GiB and 32 cores", "the container's memory limit is 8.0 GiB, of which 1.0 GiB is left", "mem_limit",
		},
		"ulimit -v": {
			files{"proc/self/limits": ulimits("unlimited", fmt.Sprint(2*gib)), "proc/self/status": mapped},
			"126 GiB", "the limit on address space (ulimit -v) is 2.0 GiB, of which 798 MiB is left", "ulimit -v",
		},
		"ulimit -d, tighter than the others": {
			files{"proc/self/limits": ulimits(fmt.Sprint(200*mib), fmt.Sprint(2*gib)), "proc/self/status": mapped, cg + "memory.max": n(gib)},
			"a limit of 1.0 GiB", "the limit on data (ulimit -d) is 200 MiB, of which 120 MiB is left", "ulimit -d",
		},
		"a loose ulimit": {
			files{"proc/self/limits": ulimits(fmt.Sprint(200*gib), "unlimited"), "proc/self/status": mapped},
			"126 GiB", "the machine has 100 GiB free", "close other programs",
		},
		"32 bits": {
			files{"proc/cpuinfo": cpuinfo(0, 4, armv7Core), "proc/meminfo": meminfo(8*gib, 7*gib)},
			"8.0 GiB and 4 cores", "a 32-bit process can address 2.8 GiB", "64-bit",
		},
	} {
		p := SafeUse(server.with(c.files).hardware())
		if !strings.HasPrefix(p.ProfileReason, c.profile) || p.MemoryLimit != c.limit || !strings.Contains(p.MemoryRemedy, c.remedy) {
			t.Errorf("%s: the profile's reason is %q, the limit %q and the remedy %q", kind, p.ProfileReason, p.MemoryLimit, p.MemoryRemedy)
		}
	}
}
