package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// alternatives are flags that say one thing in different ways. Giving one hides
// the others in the layers below, so that --duration overrides a file's steps.
var alternatives = [][]string{
	{"token", "token-file"},
	{"steps", "epochs", "duration"},
	{"workers", "profiles"},
	{"json", "lines"},
}

// alternativeTo is the annotation of a flag that has alternatives in its own command alone.
const alternativeTo = "swarm_alternative_to"

// A setting is a value for a flag, and where it was written.
type setting struct {
	value  any // a string, or what TOML decoded
	origin string
}

// A layer is settings by flag name.
type layer map[string]setting

// addConfig lets the environment and a TOML file fill in the flags of root's
// commands. The command line wins, then the environment, then the command's
// table in the file, then the top of the file.
func addConfig(root *cobra.Command) {
	path := root.PersistentFlags().String("config", "", "a TOML `file` with a key for any flag; SWARM_FLAG_NAME variables work too")
	commands := slices.Clone(root.Commands()) // without help and completion, which a bad file must not break
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if !slices.Contains(commands, cmd) {
			return nil
		}
		if err := environment(cmd).apply(cmd.Flags()); err != nil || *path == "" {
			return err
		}
		layers, err := readConfig(*path, commands)
		if err != nil {
			return err
		}
		if err := layers[cmd.Name()].apply(cmd.Flags()); err != nil {
			return err
		}
		return layers[""].apply(cmd.Flags())
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
			if near := nearest(unknown.GetSpecifiedName(), flagNames(cmd)); near != "" {
				return fmt.Errorf("%w; did you mean --%s?", err, near)
			}
		}
		return err
	})
}

func environment(cmd *cobra.Command) layer {
	settings := layer{}
	for _, name := range flagNames(cmd) {
		if value := os.Getenv(variable(name)); value != "" {
			settings[name] = setting{value, variable(name)}
		}
	}
	return settings
}

func variable(flag string) string {
	return "SWARM_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// apply sets the flags that nothing has set yet.
func (l layer) apply(flags *pflag.FlagSet) error {
	open := slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(name string) bool {
		f := flags.Lookup(name)
		return f == nil || f.Changed || slices.ContainsFunc(f.Annotations[alternativeTo], flags.Changed) || slices.ContainsFunc(alternatives, func(group []string) bool {
			return slices.Contains(group, name) && slices.ContainsFunc(group, flags.Changed)
		})
	})
	for _, name := range open {
		_, isList := flags.Lookup(name).Value.(pflag.SliceValue)
		text, err := flagText(l[name].value, isList)
		if err == nil {
			err = flags.Set(name, text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l[name].origin, err)
		}
	}
	return nil
}

// flagText writes a value as it would be typed after its flag.
func flagText(value any, isList bool) (string, error) {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil // so 1e5 can count steps
	case map[string]any:
		return "", errors.New("expected a value, not a table")
	case []any:
		if !isList {
			return "", errors.New("expected one value, not a list")
		}
		items := make([]string, len(value))
		for i, item := range value {
			var err error
			items[i], err = flagText(item, false)
			if err != nil {
				return "", err
			}
		}
		return strings.Join(items, ","), nil
	default:
		return fmt.Sprint(value), nil
	}
}

// flagNames lists the flags of the commands that a setting can fill.
func flagNames(commands ...*cobra.Command) []string {
	var names []string
	add := func(f *pflag.Flag) {
		if f.Name != "help" && !f.Hidden {
			names = append(names, f.Name)
		}
	}
	for _, cmd := range commands {
		cmd.LocalFlags().VisitAll(add)
		cmd.InheritedFlags().VisitAll(add)
	}
	return names
}
