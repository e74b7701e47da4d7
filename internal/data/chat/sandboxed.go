package chat

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// Limits on rendering one chat. Published templates take a millisecond or so.
const (
	maxStackBytes = 16 << 20 // some thousands of macro calls, one inside another
	maxHeapBytes  = 256 << 20
	maxTextBytes  = 16 << 20
	maxTime       = 5 * time.Second
)

// What a sandbox's process says as it ends. Go's runtime says the first two.
const (
	outOfStack  = "stack overflow"
	outOfMemory = "out of memory"
	outOfTime   = "out of time"
)

const sandboxArgument = "render-chat-template"

// A sandbox's process starts here, not in main, so that any program that trains
// on chats can be one: a test, or one built on package coordinator.
func init() {
	if len(os.Args) != 2 || os.Args[1] != sandboxArgument {
		return
	}
	signal.Ignore(os.Interrupt) // Ctrl-C is for the parent
	debug.SetMaxStack(maxStackBytes)
	var busy atomic.Int64
	go func() {
		serve(gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout), &busy)
		os.Exit(0)
	}()
	fmt.Fprintln(os.Stderr, watch(&busy))
	os.Exit(1)
}

// serve answers requests until the parent is gone. While it works on one, busy
// is that request's number from 1, and otherwise zero.
func serve(requests *gob.Decoder, replies *gob.Encoder, busy *atomic.Int64) {
	var p program
	if requests.Decode(&p) != nil {
		return
	}
	for number := int64(1); ; number++ {
		var r request
		if requests.Decode(&r) != nil {
			return
		}
		busy.Store(number)
		text, err := p.render(r)
		busy.Store(0)
		answer := reply{Text: text}
		if err != nil {
			answer.Error = err.Error()
		} else if len(text) > maxTextBytes {
			answer = reply{Error: fmt.Sprintf("the model's chat template writes more than %d MiB; shorten the chat, or %s", maxTextBytes>>20, remedy)}
		}
		if replies.Encode(answer) != nil {
			return
		}
	}
}

// watch returns when a request passes a limit. It counts ticks instead of
// reading the clock, so that time spent suspended is not held against one.
func watch(busy *atomic.Int64) (passed string) {
	const tick = 10 * time.Millisecond
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	var number int64
	for spent := time.Duration(0); spent < maxTime; spent += tick {
		time.Sleep(tick)
		if now := busy.Load(); now == 0 || now != number {
			number, spent = now, 0
		}
		if metrics.Read(heap); heap[0].Value.Uint64() > maxHeapBytes {
			return outOfMemory
		}
	}
	return outOfTime
}
