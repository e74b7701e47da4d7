package profile

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// Limits on a process's cgroups, each far above any real machine's.
const (
	maxCgroupPath   = 4096
	maxCgroupMounts = 64
)

// cgroups locates the control groups of a process, version 1 and 2 alike: a
// machine may use both at once, and their files have different names.
type cgroups struct {
	tree
	paths  map[string]string // the process's group, by controller; "" is version 2
	mounts []cgroupMount
}

type cgroupMount struct {
	controllers []string // {""} for version 2
	root, dir   string   // the group root is mounted at dir
}

// usualMounts stand in for a mount table that a copied tree lacks.
var usualMounts = []cgroupMount{
	{[]string{""}, "/", "/sys/fs/cgroup"},
	{[]string{""}, "/", "/sys/fs/cgroup/unified"},
	{[]string{"memory"}, "/", "/sys/fs/cgroup/memory"},
	{[]string{"cpu"}, "/", "/sys/fs/cgroup/cpu"},
	{[]string{"cpu"}, "/", "/sys/fs/cgroup/cpu,cpuacct"},
	{[]string{"cpu"}, "/", "/sys/fs/cgroup/cpuacct,cpu"},
	{[]string{"cpuset"}, "/", "/sys/fs/cgroup/cpuset"},
}

func (t tree) cgroups() cgroups {
	g := cgroups{tree: t, paths: make(map[string]string)}
	for line := range strings.Lines(t.text("proc/self/cgroup")) {
		// 4:cpu,cpuacct:/docker/1f2e
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); len(f) == 3 && len(line) < maxCgroupPath {
			for controller := range strings.SplitSeq(f[1], ",") {
				g.paths[controller] = f[2]
			}
		}
	}
	for line := range strings.Lines(t.text("proc/self/mountinfo")) {
		// 40 36 0:36 /docker/1f2e /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		switch {
		case len(mount) < 5 || len(system) < 3 || len(g.mounts) == maxCgroupMounts:
		case system[0] == "cgroup2":
			g.mounts = append(g.mounts, cgroupMount{[]string{""}, mount[3], mount[4]})
		case system[0] == "cgroup":
			g.mounts = append(g.mounts, cgroupMount{strings.Split(system[2], ","), mount[3], mount[4]})
		}
	}
	if len(g.mounts) == 0 {
		g.mounts = usualMounts
	}
	return g
}

// dirs returns the folders of the process's group and of all its visible
// ancestors, any of which may hold the controller's tightest limit.
func (g cgroups) dirs(controller string) []string {
	var dirs []string
	for _, m := range g.mounts {
		for _, c := range []string{controller, ""} {
			if !slices.Contains(m.controllers, c) {
				continue
			}
			group := path.Clean("/" + g.paths[c])
			// A container often has its own group mounted as the top.
			if below, ok := strings.CutPrefix(group+"/", m.root+"/"); ok {
				group = path.Clean("/" + below)
			}
			for ; ; group = path.Dir(group) {
				dirs = append(dirs, strings.TrimPrefix(path.Join(m.dir, group), "/"))
				if group == "/" {
					break
				}
			}
		}
	}
	return dirs
}

// memory returns the tightest limit, or 0, and the group with the least left.
func (g cgroups) memory() (limit int64, fullest Allowance) {
	for _, dir := range g.dirs("memory") {
		stat := make(map[string]int64)
		for line := range strings.Lines(g.text(dir + "/memory.stat")) {
			key, value, _ := strings.Cut(line, " ")
			stat[key] = natural(value)
		}
		// Past memory.high a group is slowed to a crawl, so that is a limit too.
		own := tightest(g.number(dir+"/memory.max"), g.number(dir+"/memory.high"),
			g.number(dir+"/memory.limit_in_bytes"), stat["hierarchical_memory_limit"])
		if own == 0 {
			continue
		}
		// Page cache counts as free. Shared memory is listed with it, but cannot be dropped.
		cache := max(
			stat["file"]-stat["shmem"],
			cmp.Or(stat["total_cache"], stat["cache"])-cmp.Or(stat["total_shmem"], stat["shmem"]),
			stat["active_file"]+stat["inactive_file"],
			stat["total_active_file"]+stat["total_inactive_file"],
		)
		used := max(cmp.Or(g.number(dir+"/memory.current"), g.number(dir+"/memory.usage_in_bytes"))-cache, 0)
		limit = tightest(limit, own)
		if left := max(own-used, 0); fullest.Bytes == 0 || left < fullest.FreeBytes {
			fullest = Allowance{own, left}
		}
	}
	return limit, fullest
}

// cpuQuota returns the tightest quota in cores, or 0.
func (g cgroups) cpuQuota() float64 {
	const defaultPeriod = 100_000 // microseconds
	var cores float64
	for _, dir := range g.dirs("cpu") {
		q, p, _ := strings.Cut(g.text(dir+"/cpu.max"), " ")
		quota := cmp.Or(natural(q), g.number(dir+"/cpu.cfs_quota_us"))
		period := cmp.Or(natural(p), g.number(dir+"/cpu.cfs_period_us"), defaultPeriod)
		cores = tightest(cores, float64(quota)/float64(period))
	}
	return cores
}

// cpuset returns the number of cores in the smallest cpuset, or 0.
func (g cgroups) cpuset() int {
	cores := 0
	for _, dir := range g.dirs("cpuset") {
		list := cmp.Or(g.text(dir+"/cpuset.cpus.effective"), g.text(dir+"/cpuset.effective_cpus"), g.text(dir+"/cpuset.cpus"))
		cores = tightest(cores, listLength(list))
	}
	return cores
}

// tightest returns the smallest of the limits, where zero is no limit.
func tightest[T int | int64 | float64](limits ...T) T {
	var least T
	for _, limit := range limits {
		if limit > 0 && (least == 0 || limit < least) {
			least = limit
		}
	}
	return least
}
