//go:build noasm || !amd64

package kernel

func disableVNNI() (restore func(), had bool) { return func() {}, false }
