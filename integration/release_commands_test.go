package integration

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A helpFlag is a flag as --help lists it.
type helpFlag struct {
	short, name, operand, usage string
}

var (
	commandsSection = regexp.MustCompile(`(?m)^.*Commands:\n((?:  .*\n)+)`)
	flagLine        = regexp.MustCompile(`(?m)^  (?:-(\w), |    )--([\w-]+)(?: (\S+))?  +(.*)$`)
	literalDefault  = regexp.MustCompile(`\(default ([^)]*)\)$`) // One with a colon is prose, and may be reworded.
)

// commandFlags walks the help of command and those under it, and returns each one's flags.
func commandFlags(t *testing.T, v version, command ...string) map[string][]helpFlag {
	help := v.output(t, "", append(slices.Clip(command), "--help")...)
	var flags []helpFlag
	for _, m := range flagLine.FindAllStringSubmatch(help, -1) {
		flags = append(flags, helpFlag{m[1], m[2], m[3], m[4]})
	}
	all := map[string][]helpFlag{strings.Join(command, " "): flags}
	for _, section := range commandsSection.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(section[1]) {
			maps.Copy(all, commandFlags(t, v, append(slices.Clip(command), strings.Fields(line)[0])...))
		}
	}
	return all
}

func TestReleaseFlagsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		read := func(v version) surface {
			s := surface{}
			for command, flags := range commandFlags(t, v) {
				for _, f := range flags {
					f.describe(s, fmt.Sprintf("swarm %s --%s", command, f.name))
				}
			}
			return s
		}
		// What a command leaves open, swarm may choose better. One that names --lr still gets
		// AdamW, which the tests of losses show.
		promised := read(old)
		maps.DeleteFunc(promised, func(fact string, _ bool) bool { return strings.HasSuffix(fact, "--optimizer defaults to [adamw]") })
		wantKept(t, promised, read(now), "swarm coordinator --qsgd-bits defaults to [8]")
	})
}

func (f helpFlag) describe(s surface, at string) {
	var initial []string
	if m := literalDefault.FindStringSubmatch(f.usage); m != nil {
		initial = m[1:]
	}
	s.add("%s defaults to %v", at, initial)
	s.add("%s takes a value: %t", at, f.operand != "")
	if f.short != "" {
		s.add("%s is also -%s", at, f.short)
	}
	if strings.Contains(f.operand, "|") {
		for choice := range strings.SplitSeq(f.operand, "|") {
			s.add("%s can be %s", at, choice)
		}
	}
}

func takesSettings(command string) bool {
	return command != "" && command != "help" && !strings.HasPrefix(command, "completion")
}

// Each variable is given a value that suits no number or choice. A version that reads
// it refuses it by name. The file of settings is missing too, so nothing ever runs.
func TestReleaseVariablesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		commands := commandFlags(t, old)
		missing := filepath.Join(t.TempDir(), "missing.toml")
		read := func(v version) surface {
			s := surface{}
			for _, command := range slices.Sorted(maps.Keys(commands)) {
				for _, f := range commands[command] {
					if !takesSettings(command) || f.operand == "string" || strings.HasPrefix(f.name, "log-") && command != "worker" {
						continue
					}
					variable := "SWARM_" + strings.ToUpper(strings.ReplaceAll(f.name, "-", "_"))
					p := v.startWith(t, []string{variable + "=?"}, command, "--config", missing)
					if p.exitCode() == 2 && strings.Contains(p.output.String(), variable+":") {
						s.add("swarm %s reads %s", command, variable)
					}
				}
			}
			return s
		}
		wantKept(t, read(old), read(now), "swarm worker reads SWARM_GIVE_UP_AFTER")
	})
}

// Every key in a file is checked, whichever command runs, so one file tries them all.
func TestReleaseConfigKeysAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		var tables strings.Builder
		top := map[string]bool{}
		commands := commandFlags(t, old)
		for command, flags := range commands {
			if !takesSettings(command) {
				continue
			}
			fmt.Fprintf(&tables, "[%s]\n", command)
			for _, f := range flags {
				if f.name == "help" || f.name == "config" {
					continue
				}
				fmt.Fprintf(&tables, "%s = %q\n", f.name, f.example())
				// In TOML, one name cannot be both a key and a table.
				if commands[f.name] == nil {
					top[strings.ReplaceAll(f.name, "-", "_")+" = 1\n"] = true
				}
			}
		}
		file := tempFileWith(t, "swarm.toml", strings.Join(slices.Sorted(maps.Keys(top)), "")+tables.String())
		for _, v := range []version{old, now} {
			// The file's json key is what makes this JSON.
			decodeJSON(t, v.output(t, "", "version", "--config", file))
		}
	})
}

// example returns a value for the flag: its first choice, if it has choices.
func (f helpFlag) example() string {
	if first, _, ok := strings.Cut(f.operand, "|"); ok {
		return first
	}
	return "1"
}

// Any value suits a flag that takes text, so those settings are shown to work by a
// run that has no other.
func TestReleaseSettingsStartARun(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		file := tempFileWith(t, "swarm.toml", fmt.Sprintf(`threads = 1
steps = 99
[coordinator]
model = "llama-tiny"
data = '%s'
layers = 1
width = 16
global_batch = 4
steps = 3
lr = 0.5
[worker]
name = "from-the-file"
`, demoText(t)))
		train := func(v version) string {
			out := t.TempDir()
			env := []string{"SWARM_CONFIG=" + file, "SWARM_OUT=" + out, "SWARM_LISTEN=127.0.0.1:0", "SWARM_HTTP=127.0.0.1:0", "SWARM_LR=0.01", "SWARM_EVAL_SAMPLES=4", "SWARM_COMPRESS=none", "SWARM_SCHEDULE=even"}
			r := awaitCoordinator(v.startWith(t, env, "coordinator"), out)
			v.startWith(t, append(env, "SWARM_COORDINATOR="+r.address, "SWARM_TOKEN="+r.token), "worker").succeeds()
			r.succeeds()
			return out
		}
		got := train(now)
		wantLosses(t, got, train(old), 0)
		if s := readSummary(t, got); s.Steps != 3 || s.Workers[0].Name != "from-the-file" {
			t.Errorf("the run ended as %+v", s)
		}
	})
}
