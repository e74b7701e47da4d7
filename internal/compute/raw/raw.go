// Package raw views numbers as bytes and bytes as numbers without copying.
// Every machine that swarm is built for is little-endian, as its formats are.
package raw

import "unsafe"

// Number is a fixed-size element type.
type Number interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// Bytes returns the memory of s.
func Bytes[T Number](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(zero)))
}

// Slice returns b as whole elements. b must be aligned for T: a 32-bit ARM
// faults on a misaligned float.
func Slice[T Number](b []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(zero)))
}
