package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
)

func projectFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r", "")
}

// captures returns the first group of each match, of which there must be one.
func captures(t *testing.T, pattern, text string) (all []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	if len(all) == 0 {
		t.Fatalf("nothing is like %s", pattern)
	}
	return all
}

// parses checks a command line and its configuration file, and runs nothing.
func parses(t *testing.T, commandLine, config string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "swarm.toml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	root := rootCommand()
	for _, cmd := range root.Commands() {
		cmd.RunE = func(*cobra.Command, []string) error { return nil }
	}
	root.SetArgs(append(strings.Fields(commandLine), "--config", path))
	if err := root.Execute(); err != nil {
		t.Errorf("swarm %s: %v", commandLine, err)
	}
}

func TestDeployedCommandsParse(t *testing.T) {
	const execStart = `(?m)^ExecStart=/usr/local/bin/swarm (.*)`
	parses(t, captures(t, execStart, projectFile(t, "deploy/systemd/swarm-worker.service"))[0], "")
	parses(t, captures(t, execStart, projectFile(t, "deploy/systemd/swarm-coordinator@.service"))[0],
		captures(t, `(?s)<<'END'\n(.*?)END`, projectFile(t, "docs/pi-fleet.md"))[0])

	manifest := projectFile(t, "deploy/kubernetes.yaml")
	var configMap struct{ Data map[string]string }
	if err := yaml.Unmarshal([]byte(manifest), &configMap); err != nil || configMap.Data["swarm.toml"] == "" {
		t.Fatalf("the manifest does not begin with the configuration: %v", err)
	}
	for _, args := range captures(t, `args: \[(.*)\]`, manifest) {
		parses(t, strings.ReplaceAll(args, ",", ""), configMap.Data["swarm.toml"])
	}
	for _, command := range []string{"coordinator", "worker"} {
		parses(t, command, captures(t, "(?s)```toml\n(.*?)```", projectFile(t, "docs/operating.md"))[0])
	}
}

func TestBothDockerfilesMakeOneImage(t *testing.T) {
	const lastStage = `(?s)(FROM scratch.*)`
	built := strings.NewReplacer("--from=build ", "", "/image/", "").Replace(captures(t, lastStage, projectFile(t, "Dockerfile"))[0])
	if prebuilt := captures(t, lastStage, projectFile(t, "deploy/prebuilt.Dockerfile"))[0]; built != prebuilt {
		t.Errorf("Dockerfile ends with\n%s\nand deploy/prebuilt.Dockerfile with\n%s", built, prebuilt)
	}
}

func TestDockerContextHoldsTheProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the go command")
	}
	out, err := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .EmbedFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}`).Output()
	if err != nil {
		t.Fatal(err)
	}
	ignore := projectFile(t, ".dockerignore")
	for _, file := range captures(t, `github.com/\S+?/swarm/(\S+)`, string(out)) {
		if top, _, _ := strings.Cut(file, "/"); !strings.Contains(ignore, "\n!"+top+"\n") || strings.Contains(file, "/testdata/") {
			t.Errorf(".dockerignore leaves out %s", file)
		}
	}
}
