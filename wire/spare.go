package wire

// Between frames a Reader or Writer keeps only a small buffer, and borrows a
// large one from spare. So memory follows the frames under way, not the links.
const (
	ownBuffer   = 1 << 10
	fixedFields = 512      // more than any header and fields of fixed size
	spareBuffer = 96 << 10 // holds any Piece or Chunk, behind less than flushAt
)

var spare = make(chan []byte, 32)

// widen moves buf into a spare buffer, if it needs one for n more bytes to fit.
func widen(buf []byte, n int) []byte {
	if need := len(buf) + n; need <= cap(buf) || need > spareBuffer {
		return buf
	}
	select {
	case wide := <-spare:
		return append(wide, buf...)
	default:
		return append(make([]byte, 0, spareBuffer), buf...)
	}
}

// release gives up a buffer, which may be a spare one.
func release(buf []byte) {
	if cap(buf) == spareBuffer {
		select {
		case spare <- buf[:0]:
		default:
		}
	}
}
