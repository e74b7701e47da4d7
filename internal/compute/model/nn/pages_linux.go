package nn

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/swarm/swarm/internal/compute/raw"
)

func adviseHugePages(s []float32) {
	b, page := raw.Bytes(s), os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) % uintptr(page))
	if len(b) >= skip+page {
		_ = unix.Madvise(b[skip:], unix.MADV_HUGEPAGE) // only a hint; many kernels lack them
	}
}
