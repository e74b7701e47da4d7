package main

import (
	"fmt"
	"slices"
	"strings"
)

// A register is virtual until allocate gives it a number.
type register struct {
	vector      bool
	first, last int       // the lines between which it holds a value
	like        *register // sharing this one's number would save a move
	number      int
	name        string
}

func (r *register) String() string         { return r.name }
func (r *register) registers() []*register { return []*register{r} }

// An operand is text that can be spelled only once registers have numbers.
type operand interface {
	fmt.Stringer
	registers() []*register
}

// A phrase is a line, or part of one, with operands among its arguments.
type phrase struct {
	format string
	args   []any
}

func text(format string, args ...any) phrase { return phrase{format, args} }

func (p phrase) String() string { return fmt.Sprintf(p.format, p.args...) }

func (p phrase) registers() []*register {
	var all []*register
	for _, arg := range p.args {
		if o, ok := arg.(operand); ok {
			all = append(all, o.registers()...)
		}
	}
	return all
}

// A view is another name for a vector register, such as X3 for Z3.
type view struct {
	format string
	*register
}

func (v view) String() string { return fmt.Sprintf(v.format, v.number) }

// A move is a copy, which vanishes if both ends get the same register.
type move struct {
	phrase
	from, to *register
}

func (m move) String() string {
	if m.from.number == m.to.number {
		return ""
	}
	return m.phrase.String()
}

// A program is one routine for one instruction set.
type program struct {
	prologue, lines []operand
	loops           [][2]int // first and last line of each, inner ones first
}

// emit adds one instruction, which must read its sources before it writes a
// register that is new: the two may get the same number.
func (p *program) emit(format string, args ...any) {
	p.lines = append(p.lines, text(format, args...))
}

func (p *program) emitMove(format string, from, to *register) {
	to.like = from
	p.lines = append(p.lines, move{text(format, from, to), from, to})
}

// capture returns the lines that describe emits, and leaves them out of the program.
func (p *program) capture(describe func()) []operand {
	start := len(p.lines)
	describe()
	captured := slices.Clone(p.lines[start:])
	p.lines = p.lines[:start]
	return captured
}

// lifetimes sets each register's first and last line, and returns all lines.
func (p *program) lifetimes() []operand {
	lines := slices.Concat(p.prologue, p.lines)
	seen := make(map[*register]bool)
	for i, line := range lines {
		for _, r := range line.registers() {
			if !seen[r] {
				seen[r], r.first = true, i
			}
			r.last = i
		}
	}
	// What enters a loop must survive all its turns.
	for _, loop := range p.loops {
		start, end := loop[0]+len(p.prologue), loop[1]+len(p.prologue)
		for r := range seen {
			if r.first < start && r.last >= start {
				r.last = max(r.last, end+1)
			}
		}
	}
	return lines
}

// allocate numbers the registers by linear scan, without spilling, and returns
// the program's text.
func (p *program) allocate(s shape) (string, error) {
	var out strings.Builder
	holders := map[bool][]*register{true: make([]*register, s.vectors), false: make([]*register, len(s.integers))}
	for i, line := range p.lifetimes() {
		for _, r := range line.registers() {
			if r.name != "" {
				continue
			}
			file := holders[r.vector]
			free := func(h *register) bool { return h == nil || h.last <= i && h.first < i }
			r.number = slices.IndexFunc(file, free)
			if r.number < 0 {
				return "", fmt.Errorf("out of registers at line %d", i)
			}
			if r.like != nil && free(file[r.like.number]) {
				r.number = r.like.number
			}
			file[r.number] = r
			if r.vector {
				r.name = fmt.Sprintf(s.vectorName, r.number)
			} else {
				r.name = s.integers[r.number]
			}
		}
		if code := line.String(); strings.HasSuffix(code, ":") {
			out.WriteString(code + "\n")
		} else if code != "" {
			out.WriteString("\t" + code + "\n")
		}
	}
	return out.String(), nil
}
