//go:build !noasm

package kernel

func disableVNNI() (restore func(), had bool) {
	before := vnni
	clear(vnni[:])
	return func() { vnni = before }, before != vnni
}
