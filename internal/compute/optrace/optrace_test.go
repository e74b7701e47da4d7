package optrace

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLapsAddUpByOperationAndLayer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trace := New()
		for range 2 {
			time.Sleep(time.Hour) // between pieces of work: nobody's
			trace.Start()
			for layer := range 2 {
				time.Sleep(time.Duration(1+layer) * time.Second)
				trace.Lap("q_proj", layer, MatMul, 10, 4)
			}
		}
		want := []Record{{"q_proj", 0, MatMul, 2, 2 * time.Second, 20, 8}, {"q_proj", 1, MatMul, 2, 4 * time.Second, 20, 8}}
		if got := trace.Records(); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if trace.Reset(); len(trace.Records()) != 0 {
			t.Error("records outlived Reset")
		}
	})
}

func TestNilTraceRecordsNothing(t *testing.T) {
	var trace *Trace
	trace.Start()
	trace.Lap("q_proj", 0, MatMul, 1, 1)
	trace.Reset()
	if records := trace.Records(); records != nil {
		t.Errorf("got %v", records)
	}
}
