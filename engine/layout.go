package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Limits on a Layout, which may come from a peer or a file.
const (
	maxTensors    = 1 << 16
	maxDimensions = 8
	maxNameLength = 512
	maxRoleBytes  = min(1<<38, math.MaxInt) // all tensors of one role together
)

// spanAlignment keeps buffers and frozen tensors aligned for vector loads.
const spanAlignment = 64

// DType is an element type, spelled as in safetensors files.
type DType string

// The element types.
const (
	F64  DType = "F64"
	F32  DType = "F32"
	F16  DType = "F16"
	BF16 DType = "BF16"
	I64  DType = "I64"
	I32  DType = "I32"
	I16  DType = "I16"
	I8   DType = "I8"
	U8   DType = "U8"
	Bool DType = "BOOL"
)

// Size returns the bytes in one element, or 0 for an unknown type.
func (d DType) Size() int {
	switch d {
	case F64, I64:
		return 8
	case F32, I32:
		return 4
	case F16, BF16, I16:
		return 2
	case I8, U8, Bool:
		return 1
	}
	return 0
}

// Role says how training treats a tensor.
type Role string

// The roles.
const (
	Trained Role = "trained" // has a gradient; always F32
	Frozen  Role = "frozen"  // never changes, and travels once
	Buffer  Role = "buffer"  // changed by the forward pass; skips the optimizer and lossy codecs
)

// A Tensor describes one of a model's arrays, which is stored row-major.
type Tensor struct {
	Name  string   `json:"name"`
	Shape []int    `json:"shape"` // empty for a scalar
	DType DType    `json:"dtype"`
	Role  Role     `json:"role"`
	Ties  []string `json:"ties,omitempty"` // other names of this same tensor
}

// Len returns the number of elements.
func (t Tensor) Len() int {
	n := 1
	for _, d := range t.Shape {
		n *= d
	}
	return n
}

func (t Tensor) String() string {
	return fmt.Sprintf("%q (%s %s %v)", t.Name, t.Role, t.DType, t.Shape)
}

// A Layout lists a model's tensors. Tied tensors appear once.
type Layout []Tensor

// A Span is a tensor's place in the [State] slice for its role: elements of
// Weights and Gradient, or bytes of Buffers or Frozen.
type Span struct{ Start, End int }

// Spans returns each tensor's place. Tensors of one role follow each other in
// the layout's order; buffers and frozen tensors start at multiples of 64 bytes.
func (l Layout) Spans() []Span {
	spans := make([]Span, len(l))
	ends := make(map[Role]int, 3)
	for i, t := range l {
		start, size := ends[t.Role], t.Len()
		if t.Role != Trained {
			start = (start + spanAlignment - 1) &^ (spanAlignment - 1)
			size *= t.DType.Size()
		}
		spans[i] = Span{start, start + size}
		ends[t.Role] = start + size
	}
	return spans
}

// Len returns the length of the [State] slice for role.
func (l Layout) Len(role Role) int {
	n := 0
	for i, span := range l.Spans() {
		if l[i].Role == role {
			n = span.End
		}
	}
	return n
}

// Validate checks that the layout is well formed and fits this machine's
// address space. The other methods assume that it does.
func (l Layout) Validate() error {
	if len(l) > maxTensors {
		return fmt.Errorf("the model has %d tensors; the limit is %d", len(l), maxTensors)
	}
	names := make(map[string]bool, len(l))
	bytes := make(map[Role]float64, 3) // float64 cannot overflow
	for _, t := range l {
		for _, name := range append([]string{t.Name}, t.Ties...) {
			if name == "" || len(name) > maxNameLength || names[name] {
				return fmt.Errorf("tensor name %.80q is empty, repeated or over %d bytes", name, maxNameLength)
			}
			names[name] = true
		}
		size, err := t.size()
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		bytes[t.Role] += size + spanAlignment
		if bytes[t.Role] > maxRoleBytes {
			return fmt.Errorf("the model's %s tensors pass this machine's limit of %d bytes", t.Role, maxRoleBytes)
		}
	}
	if l.Len(Trained) == 0 {
		return errors.New("the model has no parameters to train")
	}
	return nil
}

// size returns the bytes in a tensor that has not been validated yet.
func (t Tensor) size() (float64, error) {
	switch {
	case t.Role != Trained && t.Role != Frozen && t.Role != Buffer:
		return 0, fmt.Errorf("unknown role %.20q", t.Role)
	case t.DType.Size() == 0:
		return 0, fmt.Errorf("unknown element type %.20q", t.DType)
	case t.Role == Trained && t.DType != F32:
		return 0, fmt.Errorf("trained tensors must be F32, not %s", t.DType)
	case len(t.Shape) > maxDimensions:
		return 0, fmt.Errorf("%d dimensions; the limit is %d", len(t.Shape), maxDimensions)
	}
	size := float64(t.DType.Size())
	for _, d := range t.Shape {
		if d < 0 {
			return 0, fmt.Errorf("negative dimension in shape %v", t.Shape)
		}
		size *= float64(d)
	}
	return size, nil
}

// Match returns an error that names the first difference from want, if any.
func (l Layout) Match(want Layout) error {
	for i := range min(len(l), len(want)) {
		a, b := l[i], want[i]
		if a.Name != b.Name || a.DType != b.DType || a.Role != b.Role || !slices.Equal(a.Shape, b.Shape) {
			return fmt.Errorf("tensor %d is %s, not %s", i, a, b)
		}
		if !slices.Equal(a.Ties, b.Ties) {
			return fmt.Errorf("tensor %q is tied to %q, not %q", a.Name, a.Ties, b.Ties)
		}
	}
	if len(l) != len(want) {
		return fmt.Errorf("it has %d tensors, not %d", len(l), len(want))
	}
	return nil
}
