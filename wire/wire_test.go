package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

func padded(text string, size int) string {
	return hex.EncodeToString([]byte(text)) + strings.Repeat("00", size-len(text))
}

var (
	id     = padded("pi", 64)
	hash   = [32]byte{0xAB}
	hashes = "ab" + strings.Repeat("00", 31)
	ticket = Ticket{Incarnation: 1, Step: 300, Lease: 2}
)

// Every message, with its type and payload written out by hand from the format.
var golden = []struct {
	message Message
	typ     string
	payload string
}{
	{&Register{ID: "pi", Version: 1, Profile: 3, Cores: 4, MemoryMB: 8192, SuggestedBatch: 16}, "01", id + "01 03000000 04000000 0020000000000000 10000000"},
	{&Register{ID: "pi", Version: 2, Tail: []byte("{}")}, "01", id + "02 00000000 00000000 0000000000000000 00000000 7b7d"},
	{&RegisterAck{true, 1, 2, 8, 50, 2, 0.5, 7, nil}, "02", "01 01000000 02000000 08000000 32000000 02000000 0000003f 07000000"},
	{&Heartbeat{"pi", 9, 2, 0.25}, "10", id + "09000000 00000040 0000803e"},
	{&WeightsMeta{5, 1, []TensorInfo{{"w", 2, [8]uint64{2, 3}, 6, 0}}}, "22",
		"01000000 05000000 0000803f" + padded("w", 64) + "02000000 0200000000000000 0300000000000000" + strings.Repeat("00", 48) + "0600000000000000 00"},
	{&Weights{[]byte{0, 0, 0x80, 0x3f}}, "21", "0000803f"},
	{&Gradients{"pi", 1, 2, 3, 4, []byte{0xee}}, "30", id + "01000000 02000000 03000000 04000000 ee"},
	{&Status{"pi", 1, 2, 1, 2, 0.5, 512, true}, "51", id + "01000000 02000000 0000803f 00000040 0000003f 0002000000000000 01"},
	{&Error{Code: CodeTooManyWorkers, Message: "full"}, "ff", "02000000" + padded("full", 256)},
	{Empty(TypeDeregister), "03", ""}, {Empty(TypeHeartbeatAck), "11", ""}, {Empty(TypeWeightsReq), "20", ""},
	{Empty(TypeGradientsAck), "31", ""}, {Empty(TypeStart), "40", ""}, {Empty(TypeSync), "45", ""},
	{Empty(TypeCheckpoint), "46", ""}, {Empty(TypeShutdown), "47", ""}, {Empty(TypePause), "48", ""},
	{Empty(TypeResume), "49", ""}, {Empty(TypeStatusRequest), "50", ""},

	{&Ready{[]byte("{}")}, "60", "7b7d"},
	{&Vitals{300, 2, 0.5, true}, "61", "ac02 00000040 0000003f 01"},
	{&Notice{[]byte("a")}, "62", "61"},
	{&Probe{1, 300, []byte{0}}, "63", "01 ac02 00"},
	{&Offer{true, hash, 300, 1}, "68", "01" + hashes + "ac02 01"},
	{&Fetch{hash, 300}, "69", hashes + "ac02"},
	{&Chunk{[]byte{1}}, "6a", "01"},
	{&Piece{300, []byte{1}}, "70", "ac02 01"},
	{&Buffer{64, []byte{1}}, "71", "40 01"},
	{&DeltaEnd{3, 0x0102}, "72", "03 0201000000000000"},
	{&Replica{3, 0x0102, 300}, "73", "03 0201000000000000 ac02"},
	{&Samples{true, []byte{1}}, "78", "01 01"},
	{&Lease{ticket, true, 9, 32, 4, 3, 8, 0.5, 1}, "79", "0100000000000000 ac02 02  01 0900000000000000 20 04 03 08 0000003f 0000803f"},
	{&Result{ticket, Failed, 32, 300, 2, 5, 4, 8, 6, 7, []byte("x")}, "7a", "0100000000000000 ac02 02  03 20 ac02 0000000000000040 05 04 08 06 07 78"},
	{&LocalLease{Lease{ticket, false, 9, 32, 4, 5, 0, 0, 0}, "muon", 2, []float32{1, 0.5}, true, 0.5, 6, []float32{2}}, "7c",
		"0100000000000000 ac02 02  00 0900000000000000 20 04 05 00 00000000 00000000" + padded("muon", 16) + "00000040 02 0000803f 0000003f  01 0000003f 06 01 00000040"},
	{&Settle{300, true}, "7b", "ac02 01"},
}

func frame(typ, payload string) []byte {
	body, err := hex.DecodeString(strings.ReplaceAll(typ+payload, " ", ""))
	if err != nil {
		panic(err)
	}
	n := len(body) - 1
	return append([]byte{0x43, 0x54, 0x44, 0x46, body[0], byte(n), byte(n >> 8), 0, 0}, body[1:]...)
}

func blank(m Message) Message {
	if _, empty := m.(Empty); empty {
		return m
	}
	return reflect.New(reflect.TypeOf(m).Elem()).Interface().(Message)
}

func encode(t testing.TB, m Message) []byte {
	var out bytes.Buffer
	if err := NewWriter(&out).Send(m); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decode(data []byte, m Message) error {
	r := NewReader(iotest.OneByteReader(bytes.NewReader(data)))
	if _, _, err := r.Next(); err != nil {
		return err
	}
	return r.Decode(m, 1<<12)
}

func TestByteForByte(t *testing.T) {
	for _, g := range golden {
		want, got := frame(g.typ, g.payload), blank(g.message)
		if data := encode(t, g.message); !bytes.Equal(data, want) {
			t.Errorf("%T is\n%x, want\n%x", g.message, data, want)
		}
		if err := decode(want, got); err != nil || !bytes.Equal(encode(t, got), want) {
			t.Errorf("%T reads as %+v, %v", g.message, got, err)
		}
	}
}

func TestVersion1Sizes(t *testing.T) {
	for size, m := range map[int]Message{
		85: &Register{}, 29: &RegisterAck{}, 76: &Heartbeat{}, 12 + 141: &WeightsMeta{Tensors: make([]TensorInfo, 1)},
		80: &Gradients{}, 93: &Status{}, 260: &Error{},
	} {
		data := encode(t, m)
		if len(data) != headerSize+size {
			t.Errorf("%T has %d bytes, want %d", m, len(data)-headerSize, size)
		}
		if r, ok := m.(*Register); ok {
			r.Version = Version1
			data = encode(t, r)
		}
		short := frame(hex.EncodeToString(data[4:5]), hex.EncodeToString(data[headerSize:len(data)-1]))
		if err := decode(short, blank(m)); !errors.Is(err, ErrShort) {
			t.Errorf("%T without its last byte: %v", m, err)
		}
	}
}

func TestNamedErrors(t *testing.T) {
	heartbeat := encode(t, &Heartbeat{})
	for name, c := range map[string]struct {
		data []byte
		into Message
		want error
	}{
		"another protocol": {[]byte("GET "), nil, ErrMagic},
		"nothing":          {nil, nil, io.EOF},
		"half a header":    {heartbeat[:6], nil, ErrShort},
		"half a payload":   {heartbeat[:40], &Heartbeat{}, ErrShort},
		"past 256 MiB":     {[]byte("CTDF\x21\xf8\xff\xff\x0f"), nil, ErrTooLarge},
		"past the limit":   {[]byte("CTDF\x21\xf7\xff\xff\x0f"), &Weights{}, ErrTooLarge},
		"another type":     {heartbeat, &Status{}, ErrField},
		"version 3":        {frame("01", id+"03"), &Register{}, ErrVersion},
		"too many tensors": {frame("22", "ffffffff 00000000 00000000"), &WeightsMeta{}, ErrShort},
		"huge count":       {frame("7b", "ffffffffffffffffff01 00"), &Settle{}, ErrField},
	} {
		if err := decode(c.data, c.into); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}

func TestMemoryFollowsTheBytesNotTheHeader(t *testing.T) {
	var before, after runtime.MemStats
	r := NewReader(strings.NewReader("CTDF\x21\x00\x00\x00\x0fonly this"))
	runtime.ReadMemStats(&before)
	_, _, _ = r.Next()
	err := r.Decode(&Weights{}, MaxPayload)
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrShort) || grown > 1<<20 {
		t.Errorf("%v after allocating %d bytes", err, grown)
	}
}

func TestLongTextIsCutAtARune(t *testing.T) {
	var got Heartbeat
	if err := decode(encode(t, &Heartbeat{ID: strings.Repeat("é", 40)}), &got); err != nil || got.ID != strings.Repeat("é", 31) {
		t.Errorf("%q, %v", got.ID, err)
	}
}

func TestUnreadFramesAreSkippedAndLargeOnesStream(t *testing.T) {
	var link bytes.Buffer
	w, r := NewWriter(&link), NewReader(&link)
	large := bytes.Repeat([]byte("tensor"), 100_000)
	if err := errors.Join(w.Stream(0x2F, bytes.NewReader(large), int64(len(large))), w.Send(&Gradients{ID: "pi", Data: large})); err != nil {
		t.Fatal(err)
	}
	if typ, length, err := r.Next(); typ != 0x2F || length != len(large) || err != nil {
		t.Fatal(typ, length, err)
	}
	var m Gradients
	_, _, _ = r.Next()
	rest, err := r.DecodeGradients(&m, MaxPayload)
	if data, _ := io.ReadAll(rest); err != nil || m.ID != "pi" || !bytes.Equal(data, large) {
		t.Errorf("%q with %d bytes, %v", m.ID, len(data), err)
	}
}

func TestFramingAllocatesNothingOnceWarm(t *testing.T) {
	var link bytes.Buffer
	w, r := NewWriter(&link), NewReader(&link)
	out, in := &Piece{Index: 7, Data: make([]byte, 4*PieceValues)}, new(Piece)
	if n := testing.AllocsPerRun(20, func() {
		_ = w.Send(out)
		_, _, _ = r.Next()
		_ = r.Decode(in, MaxPayload)
	}); n > 0 || len(in.Data) != len(out.Data) {
		t.Errorf("%v allocations for a frame of %d bytes", n, len(in.Data))
	}
}

func TestIdleLinksHoldNoLargeBuffer(t *testing.T) {
	var link bytes.Buffer
	w, r := NewWriter(&link), NewReader(&link)
	for _, size := range []int{ownBuffer, ChunkBytes, 3 * spareBuffer} {
		out, in := &Chunk{Data: bytes.Repeat([]byte{byte(size >> 10)}, size)}, new(Chunk)
		_ = w.Send(out)
		_, _, _ = r.Next()
		if err := r.Decode(in, MaxPayload); err != nil || !bytes.Equal(in.Data, out.Data) {
			t.Errorf("%d bytes arrive as %d, %v", size, len(in.Data), err)
		}
		_, _, _ = r.Next()
		if held := max(cap(r.payload), cap(r.cursor.buf), cap(w.cursor.buf)); held > ownBuffer {
			t.Errorf("after a frame of %d bytes, %d are held", size, held)
		}
	}
}

// Whatever is accepted can be written again, and then reads the same.
func FuzzFrames(f *testing.F) {
	kinds := map[Type]Message{}
	for _, g := range golden {
		kinds[g.message.Type()] = g.message
		f.Add(frame(g.typ, g.payload))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for r := NewReader(bytes.NewReader(data)); ; {
			typ, _, err := r.Next()
			if err != nil {
				return
			}
			if kinds[typ] == nil {
				continue
			}
			first, second := blank(kinds[typ]), blank(kinds[typ])
			if r.Decode(first, 1<<11) != nil {
				continue
			}
			again := encode(t, first)
			if err := decode(again, second); err != nil || !bytes.Equal(encode(t, second), again) {
				t.Fatalf("%+v comes back as %+v, %v", first, second, err)
			}
		}
	})
}
