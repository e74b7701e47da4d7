package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// What a live process uses, as Linux tells it.

func (p *process) peakMiB() float64     { return p.statusMiB("VmHWM") }
func (p *process) residentMiB() float64 { return p.statusMiB("VmRSS") }

func (p *process) statusMiB(key string) float64 {
	p.tb.Helper()
	match := regexp.MustCompile(key + `:\s+(\d+) kB`).FindSubmatch(readFile(p.tb, fmt.Sprintf("/proc/%d/status", p.Process.Pid)))
	if match == nil {
		p.tb.Fatalf("%v has ended", p.Args[1:])
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB / 1024
}

// processorTime reports false once the process has ended.
func (p *process) processorTime() (time.Duration, bool) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^p.Process.Pid<<3|2), &used) // the clock of another process
	return time.Duration(used.Nano()), err == nil
}

func (p *process) descriptors() int {
	p.tb.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))
	if err != nil {
		p.tb.Fatal(err)
	}
	return len(entries)
}

// lastGoroutines kills a Go program, and counts the goroutines that it lists.
func (p *process) lastGoroutines() int {
	p.tb.Helper()
	p.signal(syscall.SIGQUIT)
	p.exitCode()
	dump := p.output.String()
	if !regexp.MustCompile(`(?m)^(rip|pc) +0x`).MatchString(dump) { // the registers come last
		p.tb.Fatalf("%v did not list all its goroutines", p.Args[1:])
	}
	return len(regexp.MustCompile(`(?m)^goroutine \d+ `).FindAllStringIndex(dump, -1))
}

// diskMiB returns the size of a run's folder, less the metrics, which are meant to grow.
func diskMiB(tb testing.TB, out string) (total float64) {
	tb.Helper()
	_ = filepath.WalkDir(out, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "metrics.jsonl" {
			if info, err := entry.Info(); err == nil { // a running coordinator's files come and go
				total += float64(info.Size()) / (1 << 20)
			}
		}
		return nil
	})
	return total
}
