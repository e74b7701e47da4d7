package profile

import "testing"

// realMachines are from public reports of real boards and computers.
var realMachines = []struct {
	name, arch string
	cores      int
	totalKiB   int64
	model      string // in the device tree
	profile    string
}{
	{"Raspberry Pi Zero 2 W, 32-bit", "armv7l", 4, 437248, "Raspberry Pi Zero 2 Rev 1.0", "rpi3"},
	{"Raspberry Pi 3B, 32-bit", "armv7l", 4, 948304, "Raspberry Pi 3 Model B Rev 1.2", "rpi3"},
	{"Raspberry Pi 3B+, 32-bit", "armv7l", 4, 949248, "", "rpi3"},
	{"Raspberry Pi 3B, 64-bit kernel, 32-bit userland", "aarch64", 4, 930816, "Raspberry Pi 3 Model B Rev 1.2", "rpi3"},
	{"Raspberry Pi 4B 1 GB, 64-bit", "aarch64", 4, 982016, "Raspberry Pi 4 Model B Rev 1.1", "rpi3"},
	{"Raspberry Pi 4B 1 GB, 64-bit kernel, 32-bit userland", "aarch64", 4, 877568, "Raspberry Pi 4 Model B Rev 1.1", "rpi3"},
	{"Raspberry Pi 4B 4 GB, 32-bit", "armv7l", 4, 3999744, "Raspberry Pi 4 Model B Rev 1.1", "rpi4-4g"},
	{"Raspberry Pi 4B 4 GB, 64-bit kernel, 32-bit userland", "aarch64", 4, 3831808, "Raspberry Pi 4 Model B Rev 1.4", "rpi4-4g"},
	{"Raspberry Pi 4B 8 GB, 32-bit kernel", "armv7l", 4, 8088576, "", "rpi4-8g"},
	{"Raspberry Pi 5 4 GB", "aarch64", 4, 4143104, "Raspberry Pi 5 Model B Rev 1.0", "rpi4-4g"},
	{"Raspberry Pi 5 8 GB", "aarch64", 4, 8246272, "Raspberry Pi 5 Model B Rev 1.0", "rpi4-8g"},
	{"Raspberry Pi 5 16 GB", "aarch64", 4, 16609280, "Raspberry Pi 5 Model B Rev 1.1", "rpi4-8g"},
	{"Jetson Nano 4 GB", "aarch64", 4, 4059240, "", "rpi4-4g"},
	{"Jetson Nano 4 GB, developer kit", "aarch64", 4, 4044800, "NVIDIA Jetson Nano Developer Kit", "rpi4-4g"},
	{"Jetson Nano 2 GB", "aarch64", 4, 2026496, "NVIDIA Jetson Nano 2GB Developer Kit", "rpi4-2g"},
	{"Jetson Orin 6-core 8 GB (JetPack 6)", "aarch64", 6, 7802736, "", "laptop-light"},
	{"Jetson Orin Nano 8 GB, early firmware", "aarch64", 6, 6635520, "NVIDIA Orin Nano Developer Kit", "laptop-light"},
	{"Orange Pi 5 8 GB (RK3588S)", "aarch64", 8, 8130560, "Orange Pi 5", "laptop-light"},
	{"Orange Pi 5 Max 8 GB", "aarch64", 8, 8124416, "RK3588 OPi 5 Max", "laptop-light"},
	{"AWS Graviton2 m6g.8xlarge", "aarch64", 32, 129062912, "", "server"},
	{"x86 laptop 8 GB (i5-5257U)", "x86_64", 4, 8080604, "", "laptop-light"},
	{"x86 server 96 GB (2x Xeon Silver 4108)", "x86_64", 32, 97445600, "", "server"},
	{"WSL2 on a laptop", "x86_64", 4, 3971860, "", "unknown"},
}

func TestRealMachinesGetTheirProfiles(t *testing.T) {
	cores := map[string]string{"armv7l": armv7Core, "aarch64": arm64Core("0xd08"), "x86_64": x86Core}
	for _, m := range realMachines {
		h := files{
			"proc/cpuinfo":           cpuinfo(0, m.cores, cores[m.arch]),
			"proc/meminfo":           meminfo(m.totalKiB<<10, m.totalKiB<<9),
			"proc/device-tree/model": m.model + "\x00",
		}.hardware()
		if p, reason := classify(h); p.String() != m.profile {
			t.Errorf("%s is %s (%s), want %s", m.name, p, reason, m.profile)
		}
		if h.Cores != m.cores || h.MemoryBytes != m.totalKiB<<10 || m.model != "" && h.Name != m.model {
			t.Errorf("%s reads as %+v", m.name, h)
		}
	}
}
