package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	maxSMIOutput = 1 << 20
	smiColumns   = 6 // in the row of a GPU

	// smiWaitDelay bounds the wait for output that a child of the tool holds open.
	smiWaitDelay = 25 * time.Millisecond
)

// askSMI asks nvidia-smi, which needs no cgo. The tool fails if one GPU has, but
// still lists the others, and so does askSMI.
func askSMI(ctx context.Context, tenants bool) ([]GPU, error) {
	tool, err := exec.LookPath("nvidia-smi")
	if err != nil {
		// WSL puts it on the path of shells, but not of services.
		tool, err = exec.LookPath("/usr/lib/wsl/lib/nvidia-smi")
		if err != nil {
			return nil, errNoDriver
		}
	}
	// The two questions go side by side, since each may have to wake the driver.
	apps := make(chan string, 1)
	go func() {
		defer close(apps)
		if tenants {
			out, _ := runSMI(ctx, tool, "--query-compute-apps=gpu_uuid,pid") // WSL has no such list
			apps <- out
		}
	}()
	out, err := runSMI(ctx, tool, "--query-gpu=uuid,name,memory.total,memory.free,utilization.gpu,temperature.gpu")
	gpus := parseSMI(out, <-apps)
	switch complaint := smiComplaint(out); {
	case err != nil:
		return gpus, fmt.Errorf("nvidia-smi: %s", cmp.Or(complaint, err.Error()))
	case len(gpus) == 0 && complaint != "":
		return nil, fmt.Errorf("nvidia-smi: %s", complaint)
	}
	return gpus, nil
}

// smiComplaint returns the first line of the tool's output that is no GPU's row.
func smiComplaint(out string) string {
	for line := range strings.Lines(out) {
		if text := cleanName(line); text != "" && strings.Count(line, ",") < smiColumns-1 {
			return text
		}
	}
	return ""
}

func runSMI(ctx context.Context, tool, query string) (string, error) {
	var out cappedOutput
	cmd := exec.CommandContext(ctx, tool, query, "--format=csv,noheader,nounits")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, smiWaitDelay
	err := cmd.Run()
	return string(out), err
}

type cappedOutput []byte

func (c *cappedOutput) Write(p []byte) (int, error) {
	if len(*c)+len(p) > maxSMIOutput {
		return 0, errors.New("too much output")
	}
	*c = append(*c, p...)
	return len(p), nil
}

// parseSMI reads the answers to askSMI's questions. Any value may be "[N/A]" or
// "[Not Supported]", and warnings may come between the rows.
func parseSMI(rows, apps string) []GPU {
	var busy []string
	for line := range strings.Lines(apps) {
		if uuid, pid, _ := strings.Cut(line, ","); natural(pid) > 0 {
			busy = append(busy, smiText(uuid))
		}
	}
	var gpus []GPU
	for line := range strings.Lines(rows) {
		values := strings.Split(line, ",")
		if len(values) < smiColumns || len(gpus) == maxGPUs {
			continue
		}
		figures := values[len(values)-4:] // the name is not quoted, and may hold commas
		mebibytes := func(s string) int64 { return min(natural(s), maxMemoryBytes>>20) << 20 }
		g := GPU{
			UUID:        smiText(values[0]),
			Name:        cmp.Or(smiText(strings.Join(values[1:len(values)-4], ",")), "NVIDIA GPU"),
			Device:      "cuda",
			MemoryBytes: mebibytes(figures[0]),
			FreeBytes:   mebibytes(figures[1]),
			Load:        min(float64(natural(figures[2]))/100, 1),
			Celsius:     float64(natural(figures[3])),
		}
		g.Busy = slices.Contains(busy, g.UUID)
		gpus = append(gpus, g)
	}
	return gpus
}

func smiText(value string) string {
	value = cleanName(value)
	if strings.HasPrefix(value, "[") || value == "N/A" {
		return ""
	}
	return value
}
