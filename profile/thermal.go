package profile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// chipSensors are parts of the names that drivers give to a chip's sensors.
// Other sensors watch disks, radios and batteries, and a Jetson's PMIC always
// reads 100 °C.
var chipSensors = []string{"cpu", "soc", "core", "pkg", "package", "cluster", "k10temp", "zenpower", "bcm2835", "tj-"}

// boardSensors stand in where the chip has none. The empty name is a sensor
// without one.
var boardSensors = []string{"acpitz", "imx_thermal_zone", "armada_thermal", ""}

// celsius returns the chip's hottest reading.
func (t tree) celsius() float64 {
	return cmp.Or(
		t.hottest(func(name string) bool { return containsAny(name, chipSensors...) }),
		t.hottest(func(name string) bool { return slices.Contains(boardSensors, name) }),
	)
}

// hottest reads only the sensors whose lower-case name is wanted: reading a
// disk's can wake the disk.
func (t tree) hottest(wanted func(name string) bool) float64 {
	var readings []string
	for _, zone := range t.glob("sys/class/thermal/thermal_zone*", "sys/devices/virtual/thermal/thermal_zone*") {
		if wanted(strings.ToLower(t.text(zone + "/type"))) {
			readings = append(readings, zone+"/temp")
		}
	}
	for _, monitor := range t.glob("sys/class/hwmon/hwmon*") {
		if wanted(strings.ToLower(t.text(monitor + "/name"))) {
			readings = append(readings, monitor+"/temp1_input") // the package's, before each core's
		}
	}
	var hottest float64
	for _, name := range readings {
		degrees := float64(t.number(name))
		if degrees >= 1000 { // thousandths, but for some old Allwinner kernels
			degrees /= 1000
		}
		if degrees < 150 {
			hottest = max(hottest, degrees)
		}
	}
	return hottest
}

// What slows a chip down, and the remedy.
const (
	underVoltage = "under-voltage; use a stronger power supply"
	heat         = "heat; improve its cooling"
)

// throttling returns what is slowing the chip now, if anything.
func (t tree) throttling(celsius float64) string {
	if cause := t.piThrottling(celsius); cause != "" {
		return cause
	}
	for _, device := range t.glob("sys/class/thermal/cooling_device*") {
		// Fans are cooling devices too, and slow nothing.
		if containsAny(t.text(device+"/type"), "cpufreq", "cpu-balanced", "Processor") && t.number(device+"/cur_state") > 0 {
			return heat
		}
	}
	return ""
}

// piThrottling is throttling for a Raspberry Pi, whose firmware slows the chip
// without the kernel's help. Kernels from before March 2025 pass on the firmware's
// flags. Later ones, and mainline, keep only an alarm for under-voltage, so heat
// is inferred from the temperature at which the firmware acts by default.
func (t tree) piThrottling(celsius float64) string {
	for _, name := range t.glob("sys/devices/platform/soc*/*firmware/get_throttled") {
		// A Pi's low bits are for now: under-voltage, frequency capped, throttled,
		// soft temperature limit. The high bits are for any time since boot.
		bits, err := strconv.ParseUint(strings.TrimPrefix(t.text(name), "0x"), 16, 32)
		switch {
		case err != nil:
		case bits&0b0001 != 0:
			return underVoltage
		case bits&0b1110 != 0:
			return heat
		default:
			return ""
		}
	}
	model := cmp.Or(t.text("sys/firmware/devicetree/base/model"), t.text("proc/device-tree/model"))
	isPi := strings.HasPrefix(model, "Raspberry Pi")
	for _, monitor := range t.glob("sys/class/hwmon/hwmon*") {
		if t.text(monitor+"/name") != "rpi_volt" {
			continue
		}
		if t.number(monitor+"/in0_lcrit_alarm") > 0 {
			return underVoltage
		}
		isPi = true // a container may hide the model
	}
	limit := 80.0
	if strings.HasPrefix(model, "Raspberry Pi 3 Model B Plus") {
		limit = 60 // its soft limit, where it drops from 1.4 to 1.2 GHz
	}
	if isPi && celsius >= limit {
		return heat
	}
	return ""
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
