// Package testenv finds the outside things that some tests need, and skips
// those tests, by name, where they are missing.
package testenv

import (
	"os"
	"testing"
)

// Python returns an interpreter that has torch, transformers, tokenizers, peft
// and safetensors.
func Python(tb testing.TB) string {
	tb.Helper()
	return lookup(tb, "SWARM_TEST_PYTHON", "a Python with torch and transformers")
}

// Fashion returns the folder of Fashion-MNIST's IDX files.
func Fashion(tb testing.TB) string {
	tb.Helper()
	return lookup(tb, "SWARM_TEST_FASHION", "Fashion-MNIST's folder")
}

// Text returns a file of English text, a megabyte or so.
func Text(tb testing.TB) string {
	tb.Helper()
	return lookup(tb, "SWARM_TEST_TEXT", "a megabyte of text, such as Tiny Shakespeare")
}

func lookup(tb testing.TB, name, what string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" {
		tb.Skipf("set %s to %s", name, what)
	}
	return value
}
