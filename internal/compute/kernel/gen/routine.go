package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"slices"
	"strings"
)

// A routine is a Go signature and the description of its body.
type routine struct {
	name, signature string
	params, results []slot
	frame           int // bytes of parameters and results
	body            func(*builder)
	codec           bool // see defineCodec
	pairs           bool // It uses addPairs, and so has a second form on x86.
}

// A slot is a parameter or result on the stack.
type slot struct {
	name, typ    string
	offset, size int
}

func parseRoutine(signature string, body func(*builder)) routine {
	name, rest, _ := strings.Cut(signature, "(")
	r := routine{name: name, signature: "(" + rest, body: body}
	expr, err := parser.ParseExpr("func" + r.signature)
	if err != nil {
		panic(fmt.Sprintf("%s: %v", signature, err))
	}
	f := expr.(*ast.FuncType)
	r.params = r.place(f.Params)
	if f.Results != nil {
		r.frame = roundUp(r.frame, 8)
		r.results = r.place(f.Results)
	}
	return r
}

// place lays fields out as Go's stack calling convention does on 64 bits.
func (r *routine) place(fields *ast.FieldList) []slot {
	var slots []slot
	for _, field := range fields.List {
		typ := types.ExprString(field.Type)
		size := map[string]int{"int": 8, "uint64": 8, "float32": 4, "uint32": 4, "int32": 4}[typ]
		if strings.HasPrefix(typ, "[]") {
			size = 24
		}
		if size == 0 {
			panic(fmt.Sprintf("%s: unsupported type %s", r.name, typ))
		}
		for _, name := range field.Names {
			r.frame = roundUp(r.frame, min(size, 8))
			slots = append(slots, slot{name.Name, typ, r.frame, size})
			r.frame += size
		}
	}
	return slots
}

// variants returns the code that the routine runs on a processor that has set:
// the plain form, and then any that needs VNNI.
func (r routine) variants(set instructionSet) []instructionSet {
	if r.codec && set == avx512 {
		return []instructionSet{avx2}
	}
	if x, ok := set.(x86); ok && r.pairs {
		return []instructionSet{x, x86{wide: x.wide, vnni: true}}
	}
	return []instructionSet{set}
}

// forms returns each variant for the sets once.
func (r routine) forms(sets []instructionSet) []instructionSet {
	var all []instructionSet
	for _, set := range sets {
		all = append(all, r.variants(set)...)
	}
	return slices.Compact(all)
}

func (r routine) slot(name string) slot {
	for _, slots := range [][]slot{r.params, r.results} {
		for _, s := range slots {
			if s.name == name {
				return s
			}
		}
	}
	panic(fmt.Sprintf("%s has no parameter or result %s", r.name, name))
}

// call returns the statement that forwards to one implementation.
func (r routine) call(suffix string) string {
	var names []string
	for _, p := range r.params {
		names = append(names, p.name)
	}
	call := r.name + suffix + "(" + strings.Join(names, ", ") + ")"
	if r.results != nil {
		return "return " + call
	}
	return call
}

// operand spells a word of the slot: "" for a number, "_base" or "_len" for a slice.
func (s slot) operand(part string) string {
	offset := s.offset
	if part == "_len" {
		offset += 8
	}
	return fmt.Sprintf("%s%s+%d(FP)", s.name, part, offset)
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
