package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// configured runs a small command tree with file as its configuration. Its
// commands print the flags that were set.
func configured(t *testing.T, file string, args ...string) (output string, exit int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "swarm.toml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SWARM_CONFIG", path)

	var out bytes.Buffer
	printFlags := func(cmd *cobra.Command, _ []string) error {
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if f.Name != "config" {
				fmt.Fprintf(&out, "%s=%s ", f.Name, f.Value)
			}
		})
		return nil
	}
	coordinator := &cobra.Command{Use: "coordinator", RunE: printFlags}
	coordinator.Flags().String("data", "", "")
	coordinator.Flags().Int64("steps", 0, "")
	coordinator.Flags().Duration("duration", 0, "")
	coordinator.Flags().Int("global-batch", 0, "")
	coordinator.Flags().Float64("lr", 0, "")
	coordinator.Flags().StringSlice("profiles", nil, "")
	worker := &cobra.Command{Use: "worker", RunE: printFlags}
	worker.Flags().String("data", "", "")
	worker.Flags().Bool("stay", false, "")
	worker.Flags().Var(new(byteSize), "max-memory", "")
	new(tokenFlags).add(worker)

	root := &cobra.Command{Use: "swarm", SilenceErrors: true, SilenceUsage: true}
	addLogFlags(root)
	root.AddCommand(coordinator, worker)
	addConfig(root)
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(args)
	exit = execute(context.Background(), root)
	return strings.TrimSpace(out.String()), exit
}

func TestConfigLayers(t *testing.T) {
	const shared = "data = 'top'\nsteps = 1\nstay = true\n[coordinator]\ndata = 'table'\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("data = 'é'\r\n")
	for _, c := range []struct{ name, file, env, args, want string }{
		{"table over top", shared, "", "coordinator", "data=table steps=1"},
		{"another command's keys are left", shared, "", "worker", "data=top stay=true"},
		{"environment over file", shared, "SWARM_DATA=env", "coordinator", "data=env steps=1"},
		{"flag over environment", shared, "SWARM_DATA=env", "coordinator --data flag", "data=flag steps=1"},
		{"a flag's default value still wins", shared, "", "worker --stay=false", "data=top stay=false"},
		{"empty variable", shared, "SWARM_DATA=", "worker", "data=top stay=true"},
		{"unknown variable", "", "SWARM_NOTHING=1", "worker", ""},
		{"dashes in variables", "", "SWARM_MAX_MEMORY=1GiB", "worker", "max-memory=1073741824"},
		{"inherited flag", "log-level = 'debug'", "", "worker", "log-level=debug"},
		{"duration hides steps", "steps = 5", "", "coordinator --duration 1m", "duration=1m0s"},
		{"token file hides token", "", "SWARM_TOKEN=t", "worker --token-file f", "token-file=f"},
		{"numbers", "steps = 1e5\nlr = 2e-7\nglobal_batch = 1_024", "", "coordinator", "global-batch=1024 lr=2e-07 steps=100000"},
		{"list", "profiles = ['rpi3', 'server']", "", "coordinator", "profiles=[rpi3,server]"},
		{"flag replaces list", "profiles = ['rpi3']", "", "coordinator --profiles server", "profiles=[server]"},
		{"Notepad", "\ufeffdata = 'C:\\é'\r\n", "", "worker", `data=C:\é`},
		{"PowerShell", utf16, "", "worker", "data=é"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if name, value, ok := strings.Cut(c.env, "="); ok {
				t.Setenv(name, value)
			}
			if got, exit := configured(t, c.file, strings.Fields(c.args)...); got != c.want || exit != 0 {
				t.Errorf("got %q and status %d, want %q", got, exit, c.want)
			}
		})
	}
}

func TestConfigMistakes(t *testing.T) {
	for _, c := range []struct{ name, file, args, want string }{
		{"misspelt key", "global-bacth = 2", "worker", `unknown key "global-bacth"; did you mean "global-batch"?`},
		{"capitals", "Steps = 2", "worker", `did you mean "steps"?`},
		{"nothing near", "zzz = 2", "worker", "unknown key \"zzz\"\n"},
		{"misspelt table", "[workers]\nstay = true", "worker", `did you mean "worker"?`},
		{"key in the wrong table", "[worker]\nlr = 1", "coordinator", `[worker]: unknown key "lr"`},
		{"both spellings", "global-batch = 1\nglobal_batch = 2", "coordinator", "same key"},
		{"bad value", "steps = 1.5", "coordinator", `swarm.toml, steps: invalid argument "1.5"`},
		{"list for a value", "data = ['a', 'b']", "worker", "not a list"},
		{"table for a value", "[worker.data]", "worker", "not a table"},
		{"syntax", "stay = true\ndata = \"C:\\Users\"", "worker", "line 2"},
		{"too large", strings.Repeat("#", maxConfigBytes+1), "worker", "1 MiB"},
		{"missing file", "", "worker --config nowhere.toml", "nowhere.toml"},
		{"misspelt flag", "", "coordinator --setps 3", "did you mean --steps?"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got, exit := configured(t, c.file, strings.Fields(c.args)...); !strings.Contains(got, c.want) || exit != exitUsage {
				t.Errorf("got %q and status %d, want %q and wrong usage", got, exit, c.want)
			}
		})
	}
	t.Run("bad variable", func(t *testing.T) {
		t.Setenv("SWARM_STEPS", "many")
		if got, exit := configured(t, "", "coordinator"); !strings.Contains(got, "SWARM_STEPS") || exit != exitUsage {
			t.Errorf("got %q and status %d", got, exit)
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add("steps = 1\n[worker]\ndata = 'x'\n")
	f.Add("\xff\xfeprofiles = [[1], {a = 1}]")
	f.Fuzz(func(t *testing.T, file string) {
		if got, exit := configured(t, file, "coordinator"); exit != 0 && exit != exitUsage {
			t.Errorf("status %d: %s", exit, got)
		}
	})
}

func TestHiddenFlagsAreNoSettings(t *testing.T) {
	if names := flagNames(workerCommand()); slices.Contains(names, "lifeline") || !slices.Contains(names, "stay") {
		t.Errorf("a worker's settings are %v", names)
	}
}
