package modeldir

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
)

// Map maps the weights, until the folder is closed, and returns a function that
// finds each by its name in the Layout. Only F64 is copied, to F32.
func (f *Folder) Map() (func(name string) ([]byte, engine.DType), error) {
	type tensor struct {
		data  []byte
		dtype engine.DType
	}
	mapped := make(map[string]tensor)
	for _, want := range f.Layout() {
		stored := f.tensors[want.Name]
		t := tensor{dtype: stored.DType}
		var err error
		if t.dtype == engine.F64 {
			values := make([]float32, want.Len())
			t, err = tensor{raw.Bytes(values), engine.F32}, stored.Floats(values, 0)
		} else {
			t.data, err = stored.Bytes()
		}
		if errors.Is(err, syscall.ENOMEM) {
			return nil, fmt.Errorf("%w: the weights do not fit in this process's address space; raise ulimit -v if it is set, or use a 64-bit build", err)
		}
		if err != nil {
			return nil, err
		}
		mapped[want.Name] = t
	}
	return func(name string) ([]byte, engine.DType) { return mapped[name].data, mapped[name].dtype }, nil
}
