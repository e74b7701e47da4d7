package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite the command reference")

const referenceHead = `# Commands

Every flag is also a key in ` + "`--config`'s TOML file and a `SWARM_`" + ` variable: see [Configuration](operating.md#configuration).
Results go to standard output, and logs to standard error. The exit status is 0, 1 for a failure, or 2 for wrong usage.
`

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	section := func(title, about string, flags *pflag.FlagSet, skip func(*pflag.Flag) bool) {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n", title, about)
		head := "\n| Flag | Meaning |\n|---|---|\n"
		flags.VisitAll(func(f *pflag.Flag) {
			if f.Hidden || skip(f) {
				return
			}
			value, usage := pflag.UnquoteUsage(f)
			if !strings.Contains("|0|0s|false|[]|", "|"+f.DefValue+"|") && f.DefValue != "" {
				usage += " (default: " + f.DefValue + ")"
			}
			cell := strings.NewReplacer("|", `\|`).Replace
			fmt.Fprintf(&page, "%s| `%s` | %s |\n", head, cell(strings.TrimSpace("--"+f.Name+" "+value)), cell(usage))
			head = ""
		})
	}
	none := func(*pflag.Flag) bool { return false }
	root, shared := rootCommand(), coordinatorCommand()
	shared.ResetFlags()
	new(jobFlags).add(shared)

	page.WriteString(referenceHead)
	section("Flags of every command", "They may stand before or after its name.", root.PersistentFlags(), none)
	section("Job flags", "`swarm coordinator`, `swarm local` and `swarm plan` take these.", shared.Flags(), none)
	for _, cmd := range root.Commands() {
		takesJob := cmd.Name() == "coordinator" || cmd.Name() == "local" || cmd.Name() == "plan"
		about := fmt.Sprintf("%s.\n\n```\n%s\n```", cmd.Short, strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")[1:])
		section(cmd.CommandPath(), about, cmd.Flags(), func(f *pflag.Flag) bool {
			return root.PersistentFlags().Lookup(f.Name) != nil || takesJob && shared.Flags().Lookup(f.Name) != nil
		})
	}

	const path = "../../docs/commands.md"
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, _ := os.ReadFile(path); strings.ReplaceAll(string(have), "\r\n", "\n") != page.String() {
		t.Error("docs/commands.md is out of date; run go test ./cmd/swarm -run Reference -update")
	}
}
