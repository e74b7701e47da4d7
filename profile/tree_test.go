package profile

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"
	"unicode"
)

func TestFreeMemoryOnOldKernels(t *testing.T) {
	h := files{"proc/meminfo": "MemTotal: 1000 kB\nMemFree: 100 kB\nBuffers: 20 kB\nCached: 300 kB\nShmem: 50 kB\n"}.hardware()
	if h.FreeBytes != 370<<10 {
		t.Errorf("%d KiB free, want 370", h.FreeBytes>>10)
	}
}

func TestTemperatureAndThrottling(t *testing.T) {
	const zone, monitor, cooler = "sys/class/thermal/thermal_zone", "sys/class/hwmon/hwmon", "sys/class/thermal/cooling_device"
	const pi4, pi5 = "sys/devices/platform/soc/soc:firmware/get_throttled", "sys/devices/platform/soc@107c000000/soc@107c000000:firmware/get_throttled"
	newPi := func(model, temp string) files {
		return files{"proc/device-tree/model": model, zone + "0/type": "cpu-thermal", zone + "0/temp": temp, monitor + "1/name": "rpi_volt", monitor + "1/in0_lcrit_alarm": "0"}
	}
	for kind, c := range map[string]struct {
		files      files
		celsius    float64
		throttling string
	}{
		"Pi, once starved":    {files{zone + "0/type": "cpu-thermal\n", zone + "0/temp": "48312\n", pi4: "50000\n"}, 48.312, ""},
		"Pi, starved now":     {files{pi4: "50005\n"}, 0, "under-voltage"},
		"Pi 5, hot":           {files{pi5: "e0008\n"}, 0, "heat"},
		"mainline Pi":         {files{monitor + "1/name": "rpi_volt", monitor + "1/in0_lcrit_alarm": "1"}, 0, "under-voltage"},
		"new kernel, warm":    {newPi("Raspberry Pi 5 Model B Rev 1.0\x00", "79500"), 79.5, ""},
		"new kernel, hot":     {newPi("Raspberry Pi 5 Model B Rev 1.0\x00", "82000"), 82, "heat"},
		"new kernel, 3B+":     {newPi("Raspberry Pi 3 Model B Plus Rev 1.3\x00", "61000"), 61, "heat"},
		"Pi in a container":   {newPi("", "82000"), 82, "heat"},
		"firmware knows best": {newPi("", "82000").with(files{pi4: "0"}), 82, ""},
		"hot, and no Pi":      {files{zone + "0/type": "x86_pkg_temp", zone + "0/temp": "82000"}, 82, ""},
		"Jetson":              {files{zone + "1/type": "CPU-therm", zone + "1/temp": "34500", zone + "4/type": "PMIC-Die", zone + "4/temp": "100000", zone + "5/type": "soc0-thermal", zone + "5/temp": "-256000"}, 34.5, ""},
		"Rockchip":            {files{zone + "0/type": "soc-thermal", zone + "0/temp": "80000", zone + "1/type": "bigcore0-thermal", zone + "1/temp": "86000", cooler + "1/type": "cpufreq-cpu4", cooler + "1/cur_state": "2"}, 86, "heat"},
		"Ryzen":               {files{zone + "0/type": "acpitz", zone + "0/temp": "90000", monitor + "0/name": "nvme", monitor + "0/temp1_input": "70000", monitor + "2/name": "k10temp", monitor + "2/temp1_input": "41250"}, 41.25, ""},
		"only ACPI, a fan":    {files{zone + "0/type": "acpitz", zone + "0/temp": "27800", cooler + "0/type": "pwm-fan", cooler + "0/cur_state": "3"}, 27.8, ""},
		"whole degrees":       {files{zone + "0/temp": "52"}, 52, ""},
	} {
		h, load := c.files.hardware(), c.files.tree().load()
		cause, _, _ := strings.Cut(h.Throttling, ";")
		if h.Celsius != c.celsius || cause != c.throttling || load.Celsius != c.celsius || load.Throttled != (c.throttling != "") {
			t.Errorf("%s: %g °C, %q, %+v", kind, h.Celsius, h.Throttling, load)
		}
	}
}

func TestThisMachine(t *testing.T) {
	h, load := Detect(t.Context()), ReadLoad(t.Context(), "")
	if h.Arch != runtime.GOARCH || h.Cores < 1 || h.Cores > runtime.NumCPU() || h.FreeBytes <= 0 || h.FreeBytes > h.MemoryBytes {
		t.Errorf("detected %+v", h)
	}
	if load.ProcessBytes <= 0 || load.FreeBytes <= 0 {
		t.Errorf("the load is %+v", load)
	}
}

func FuzzTree(f *testing.F) {
	f.Add("", "", "", "", "")
	f.Add(cpuinfo(0, 2, armv7Core), meminfo(gib, mib), "0::/a\n", "1 2 0:1 / /sys/fs/cgroup rw - cgroup2 none rw\n", "1")
	f.Add("processor: 99999999999\nModel: \xff\x1b[2J", "MemTotal: 9223372036854775807 kB\nMemFree: -4", "::", " - ", "0-65535,0-65535")
	f.Add("", meminfo(gib, mib), "", "", ulimits("1", "4096")+mapped)
	f.Fuzz(func(t *testing.T, cpu, memory, cgroup, mounts, other string) {
		tree := files{"proc/cpuinfo": cpu, "proc/meminfo": memory, "proc/self/cgroup": cgroup, "proc/self/mountinfo": mounts}
		for _, name := range []string{
			"proc/self/limits", "proc/self/status", "proc/device-tree/model", "sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory.stat", "sys/fs/cgroup/cpu.max",
			"sys/fs/cgroup/cpuset.cpus", "sys/devices/cpu_atom/cpus", "sys/devices/gpu.0/load", "sys/class/thermal/thermal_zone0/temp",
		} {
			tree[name] = other
		}
		h := tree.hardware()
		h.GPUs = append(h.GPUs, parseSMI(cpu, other)...)
		p := SafeUse(h)
		if _, err := json.Marshal(h); err != nil {
			t.Fatal(err)
		}
		if p.Threads < 1 || p.MemoryBudget < 0 || h.FreeBytes < 0 || h.FreeBytes > h.MemoryBytes || h.FastCores < 0 ||
			strings.ContainsFunc(h.Name+h.Chip, unicode.IsControl) {
			t.Fatalf("%+v from %+v", p, h)
		}
	})
}
