package status

import "testing"

func TestTelemetryLines(t *testing.T) {
	run := Run{
		Workers: []Worker{
			{State: Gone},
			{
				Hardware: Hardware{Name: "A|B\nC", Cores: 4, MemoryBytes: 8 << 30, FreeBytes: 1e9, GPUs: 1, GPUName: "G", GPUMemoryBytes: 24e9},
				Tiers:    Tiers{GPUTensors: 1, RAMTensors: 2, DiskTensors: 3, GPUBytes: 1.234e9, RAMBytes: 5e7},
			},
		},
		Heat: Heat{Tensors: []string{"a", "b", "c"}, Columns: 3, Tiers: []int{0, 1, 2}, Updates: []int64{0, 1, 2, 3, 4, 0, 0, 255, 1 << 62}},
	}
	const machine = "HWINFO 4 8.6 1.0 1 24.0 A/B\ufffdC|G\nTIERS 1 2 3 1.23 0.05\n"
	var telemetry Telemetry
	check := func(want string) {
		t.Helper()
		if got := telemetry.Lines(&run); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
	check(machine + "EMAP 3 3 0001024243408088bf\nHITS 3 3 9e01\n")
	check(machine + "EMAP 3 3 0001024243408088bf\nHITS 3 3 0000\n")
	run.Heat.Updates = []int64{0, 1, 3, 3, 4, 0, 0, 255, 1 << 62}
	check(machine + "EMAP 3 3 0001024243408088bf\nHITS 3 3 0400\n")
	run.Heat = Heat{}
	check(machine)
}
