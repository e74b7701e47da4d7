package integration

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A surface is all that a program can rely on in some part of swarm, as one fact a
// line. A later version keeps the promise if its surface holds every fact of the release's.
type surface map[string]bool

func (s surface) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

// wantKept reports each fact of old that is missing from now. The witness is one
// that old must hold, which shows that the surface was really read.
func wantKept(t *testing.T, old, now surface, witness string) {
	t.Helper()
	facts := slices.Sorted(maps.Keys(old))
	if !old[witness] {
		t.Errorf("%q is not among the release's facts:\n%s", witness, strings.Join(facts, "\n"))
	}
	for _, fact := range facts {
		if !now[fact] {
			t.Errorf("no longer true: %s", fact)
		}
	}
}

// This compares what apidiff would, but follows types into internal packages: a
// public type may become an alias of an internal one, and an internal type that a
// public one exposes must keep its fields and methods wherever it moves.
func TestReleaseGoNamesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		oldPackages := publicPackages(t, old)
		names := exportedNames(oldPackages)
		wantKept(t, goSurface(oldPackages, names), goSurface(publicPackages(t, now), names),
			"func coordinator.Run func(context.Context, coordinator.Config) (coordinator.Summary, error)")
	})
}

const modulePrefix = "github.com/swarm/swarm/"

// publicPackages loads the packages that another module can import, by their paths
// within this one. It reads the compiler's export data, which building has cached.
func publicPackages(t *testing.T, v version) map[string]*types.Package {
	list, err := toolOutput(v.source, "go", "list", "-trimpath", "-buildvcs=false", "-deps", "-export",
		"-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`, "./cmd/swarm")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(list)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	packages := map[string]*types.Package{}
	for path := range files {
		name, ours := strings.CutPrefix(path, modulePrefix)
		if !ours || slices.Contains(strings.Split(name, "/"), "internal") {
			continue
		}
		packages[name], err = loader.Import(path)
		if err != nil {
			t.Fatal(err)
		}
	}
	return packages
}

// A goName is an exported name at the top of a public package.
type goName struct{ pkg, name string }

func (n goName) String() string { return n.pkg + "." + n.name }

func exportedNames(packages map[string]*types.Package) (names []goName) {
	for _, path := range slices.Sorted(maps.Keys(packages)) {
		for _, name := range packages[path].Scope().Names() {
			if token.IsExported(name) {
				names = append(names, goName{path, name})
			}
		}
	}
	return names
}

// A describer writes the facts of Go declarations.
type describer struct {
	surface
	public map[types.Type]string // The name by which the release's users know a type.
	open   map[types.Type]bool   // The internal types being described, which may refer to themselves.
}

func goSurface(packages map[string]*types.Package, names []goName) surface {
	d := describer{surface{}, map[types.Type]string{}, map[types.Type]bool{}}
	objects := map[string]types.Object{}
	for _, n := range names {
		if packages[n.pkg] == nil {
			continue
		}
		object := packages[n.pkg].Scope().Lookup(n.name)
		objects[n.String()] = object
		if _, isType := object.(*types.TypeName); isType {
			d.public[types.Unalias(object.Type())] = n.String()
		}
	}
	for name, object := range objects {
		switch object := object.(type) {
		case *types.Const:
			d.add("const %s %s = %s", name, d.spell(name, object.Type()), object.Val().ExactString())
		case *types.Var:
			d.add("var %s %s", name, d.spell(name, object.Type()))
		case *types.Func:
			d.add("func %s %s", name, d.spell(name, object.Type()))
		case *types.TypeName:
			d.add("type %s is %s", name, d.spell(name, object.Type()))
			d.members(name, object.Type())
		}
	}
	return d.surface
}

// members adds what can be done with a value of type t, which is found at path.
func (d describer) members(path string, t types.Type) {
	if types.Comparable(t) {
		d.add("%s is comparable", path)
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		for i := range s.NumFields() {
			if f := s.Field(i); f.Exported() {
				at := path + "." + f.Name()
				d.add("field %s %s", at, d.spell(at, f.Type()))
				if key, _, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ","); key != "" {
					d.add("field %s is %q in JSON", at, key)
				}
			}
		}
	} else {
		d.add("type %s %s", path, d.spell(path, t.Underlying()))
	}
	for receiver, t := range map[string]types.Type{path: t, "*" + path: types.NewPointer(t)} {
		for m := range types.NewMethodSet(t).Methods() {
			if name := m.Obj().Name(); token.IsExported(name) {
				d.add("method (%s).%s %s", receiver, name, d.spell(path+"."+name, m.Type()))
			}
		}
	}
}

// spell writes a type without the names of parameters or of internal packages. An
// interface is spelt whole, since one more method breaks those who implement it.
func (d describer) spell(path string, t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if name, ok := d.public[t]; ok {
			return name
		}
		if pkg := t.Obj().Pkg(); pkg == nil || !strings.HasPrefix(pkg.Path(), modulePrefix) {
			return t.String()
		}
		if !d.open[t] {
			d.open[t] = true
			d.members(path, t)
			delete(d.open, t)
		}
		return "internal"
	case *types.Pointer:
		return "*" + d.spell(path, t.Elem())
	case *types.Slice:
		return "[]" + d.spell(path, t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.spell(path, t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", d.spell(path+" key", t.Key()), d.spell(path, t.Elem()))
	case *types.Signature:
		parameters := d.spellAll(path+" parameter", t.Params())
		if t.Variadic() {
			parameters += "..."
		}
		return fmt.Sprintf("func(%s) (%s)", parameters, d.spellAll(path+" result", t.Results()))
	case *types.Interface:
		var methods []string
		for m := range t.Methods() {
			methods = append(methods, m.Name()+" "+d.spell(path+"."+m.Name(), m.Type()))
		}
		return "interface{" + strings.Join(methods, "; ") + "}"
	case *types.Basic:
		return types.Typ[t.Kind()].String() // byte and uint8 are one type
	default:
		return t.String()
	}
}

func (d describer) spellAll(path string, tuple *types.Tuple) string {
	spelt := make([]string, tuple.Len())
	for i := range spelt {
		spelt[i] = d.spell(fmt.Sprint(path, " ", i), tuple.At(i).Type())
	}
	return strings.Join(spelt, ", ")
}
