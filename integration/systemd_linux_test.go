package integration

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// TestUnitsRestartACrashAndNotAMistake runs swarm with each unit's settings, and
// applies the unit's rule for restarts to how it ends.
func TestUnitsRestartACrashAndNotAMistake(t *testing.T) {
	for name, args := range map[string][]string{
		"swarm-worker.service":       {"worker", "--insecure", "--coordinator", freeAddress(t)},
		"swarm-coordinator@.service": {"coordinator", "--demo", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"},
	} {
		unit := string(readFile(t, "..", "deploy", "systemd", name))
		setting := func(key string) (values []string) {
			for _, match := range regexp.MustCompile(`(?m)^`+key+`=(.*)`).FindAllStringSubmatch(unit, -1) {
				values = append(values, strings.Fields(match[1])...)
			}
			return values
		}
		if !slices.Equal(setting("LimitCORE"), []string{"0"}) {
			t.Errorf("%s lets a crash write a core dump", name)
		}
		service := func(args ...string) *process {
			cmd := exec.Command("sh", slices.Concat([]string{"-c", `ulimit -c 0 && exec "$@"`, "sh", binary(t)}, args)...)
			cmd.Env = append(setting("Environment"), "XDG_CACHE_HOME="+os.Getenv("XDG_CACHE_HOME"))
			return startCommand(t, cmd)
		}
		restarts := func(p *process) bool {
			code := p.exitCode()
			return code != 0 && !slices.Contains(setting("RestartPreventExitStatus"), strconv.Itoa(code))
		}

		if restarts(service(append(args, "--no-such-flag")...)) {
			t.Errorf("%s restarts after a mistake in its configuration", name)
		}
		crashed := service(args...)
		crashed.output.await(t, "INF|Dashboard")
		crashed.signal(syscall.SIGSEGV) // Go's runtime ends as it does after a panic
		if !restarts(crashed) || !strings.Contains(crashed.output.String(), "goroutine ") {
			t.Errorf("%s does not restart after a crash, which ends with %v", name, crashed.ProcessState)
		}
	}
}
