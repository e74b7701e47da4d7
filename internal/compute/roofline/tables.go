package roofline

import (
	"strings"
	"unicode"
)

// appleBandwidth is in GB/s.
var appleBandwidth = map[string]float64{
	"m1": 68, "m1 pro": 200, "m1 max": 400, "m1 ultra": 800,
	"m2": 100, "m2 pro": 200, "m2 max": 400, "m2 ultra": 800,
	"m3": 100, "m3 pro": 150, "m3 max": 400, "m3 ultra": 800,
	"m4": 120, "m4 pro": 273, "m4 max": 546,
	"m5 max": 540,
}

const guessedBandwidth = 100 // GB/s

// ChipBandwidth returns a chip's memory bandwidth in GB/s.
func ChipBandwidth(name string) (float64, Source) {
	parts := words(name)
	for i, word := range parts {
		// Intel sold a Core m3 too.
		if i > 0 && !strings.Contains(strings.ToLower(name), "apple") {
			break
		}
		if next := i + 1; next < len(parts) && (parts[next] == "pro" || parts[next] == "max" || parts[next] == "ultra") {
			word += " " + parts[next]
		}
		if gbps, ok := appleBandwidth[word]; ok {
			return gbps, Table
		}
	}
	return guessedBandwidth, Guess
}

var gpuPeaks = map[string]Peaks{
	"4090": {82580, 1008, Table},
	"4080": {48740, 716.8, Table},
	"4070": {29150, 504.2, Table},
	"3090": {35580, 936, Table},
	"3080": {29770, 760, Table},
	"a100": {19500, 2039, Table},
	"h100": {51200, 3350, Table},
}

// GPUPeaks returns the peaks of the GPU with the given name.
func GPUPeaks(name string) Peaks {
	for _, word := range words(name) {
		if p, ok := gpuPeaks[word]; ok {
			return p
		}
	}
	guess := Peaks{30000, 800, Guess}
	if gbps, source := ChipBandwidth(name); source == Table {
		guess.GBPS = gbps
	}
	return guess
}

// words splits a name, so that an A1000 is not taken for an A100.
func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
