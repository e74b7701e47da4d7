package picture

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/color/palette"
	"image/draw"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"testing"
)

// blocks returns a picture of rows of squares, each of one colour.
func blocks(side int, rows ...[]color.Color) *image.NRGBA {
	m := image.NewNRGBA(image.Rect(0, 0, side*len(rows[0]), side*len(rows)))
	for y, row := range rows {
		for x, c := range row {
			draw.Draw(m, image.Rect(x*side, y*side, (x+1)*side, (y+1)*side), image.NewUniform(c), image.Point{}, draw.Src)
		}
	}
	return m
}

func greys(levels ...byte) (row []color.Color) {
	for _, level := range levels {
		row = append(row, color.Gray{level})
	}
	return row
}

func asPNG(m image.Image) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, m)
	return file.Bytes()
}

func asJPEG(m image.Image) []byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, m, &jpeg.Options{Quality: 98})
	return file.Bytes()
}

func chunk(kind string, data []byte) []byte {
	body := append([]byte(kind), data...)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), body...), crc32.ChecksumIEEE(body))
}

// afterHeader is where a PNG's first chunk ends.
const afterHeader = 33

func withEXIF(file []byte, order binary.AppendByteOrder, orientation uint16) []byte {
	tiff := []byte("II*\x00")
	if order == binary.BigEndian {
		tiff = []byte("MM\x00*")
	}
	tiff = order.AppendUint16(order.AppendUint32(tiff, 8), 1)
	tiff = order.AppendUint32(order.AppendUint16(order.AppendUint16(tiff, 0x112), 3), 1)
	tiff = append(order.AppendUint16(tiff, orientation), make([]byte, 6)...)
	if isPNG(file) {
		return slices.Concat(file[:afterHeader], chunk("eXIf", tiff), file[afterHeader:])
	}
	return slices.Concat(file[:2], []byte{0xff, 0xe1, 0, byte(8 + len(tiff))}, []byte("Exif\x00\x00"), tiff, file[2:])
}

func read(file []byte, s Shape) (h Header, sample []byte, err error) {
	h, err = Inspect(file)
	if err == nil {
		sample, _, err = h.Append(nil, file, s)
	}
	return h, sample, err
}

func near(got, want []byte, tolerance int) bool {
	return slices.EqualFunc(got, want, func(a, b byte) bool { return int(max(a, b)-min(a, b)) <= tolerance })
}

func TestPicturesAreTurnedUpright(t *testing.T) {
	const a, b, c, d, e, f = 0, 50, 100, 150, 200, 250
	stored := map[uint16][][]color.Color{
		0: {greys(a, b, c), greys(d, e, f)}, // No such orientation exists.
		1: {greys(a, b, c), greys(d, e, f)},
		2: {greys(c, b, a), greys(f, e, d)},
		3: {greys(f, e, d), greys(c, b, a)},
		4: {greys(d, e, f), greys(a, b, c)},
		5: {greys(a, d), greys(b, e), greys(c, f)},
		6: {greys(c, f), greys(b, e), greys(a, d)},
		7: {greys(f, c), greys(e, b), greys(d, a)},
		8: {greys(d, a), greys(e, b), greys(f, c)},
	}
	shape := Shape{Height: 4, Width: 9, Channels: 1}
	_, want, _ := read(asPNG(blocks(16, stored[1]...)), shape)
	if want[0] != a || want[8] != c || want[35] != f {
		t.Fatalf("the upright picture is %v", want)
	}
	for orientation, rows := range stored {
		for _, file := range [][]byte{asPNG(blocks(16, rows...)), asJPEG(blocks(16, rows...))} {
			for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
				h, got, err := read(withEXIF(file, order, orientation), shape)
				if err != nil || h.Width != 48 || h.Height != 32 || h.Turned() != (orientation > 1) || !near(got, want, 2) {
					t.Errorf("orientation %d, %v, in %q: got %+v, %v, %v", orientation, order, file[:4], h, got, err)
				}
			}
		}
	}
}

func TestEveryKindOfPixel(t *testing.T) {
	convert := func(dst draw.Image, c color.Color) image.Image {
		draw.Draw(dst, dst.Bounds(), image.NewUniform(c), image.Point{}, draw.Src)
		return dst
	}
	r, red, grey := image.Rect(0, 0, 7, 5), color.NRGBA{255, 0, 0, 255}, color.Gray{90}
	for name, c := range map[string]struct {
		file []byte
		grey bool
		want []byte // in colour, and then in grey
	}{
		"grey":         {asPNG(convert(image.NewGray(r), grey)), true, []byte{90, 90, 90, 90}},
		"16-bit grey":  {asPNG(convert(image.NewGray16(r), grey)), true, []byte{90, 90, 90, 90}},
		"grey JPEG":    {asJPEG(convert(image.NewGray(r), grey)), true, []byte{90, 90, 90, 90}},
		"grey palette": {asPNG(convert(image.NewPaletted(r, greys(0, 90)), grey)), true, []byte{90, 90, 90, 90}},
		"palette":      {asPNG(convert(image.NewPaletted(r, palette.WebSafe), red)), false, []byte{255, 0, 0, 76}},
		"16 bits":      {asPNG(convert(image.NewRGBA64(r), red)), false, []byte{255, 0, 0, 76}},
		"JPEG":         {asJPEG(convert(image.NewRGBA(r), red)), false, []byte{255, 0, 0, 76}},
		"one pixel":    {asPNG(blocks(1, []color.Color{red})), false, []byte{255, 0, 0, 76}},
		"translucent":  {asPNG(convert(image.NewNRGBA(r), color.NRGBA{255, 0, 0, 128})), false, []byte{255, 127, 127, 165}},
		"invisible":    {asPNG(convert(image.NewNRGBA(r), color.NRGBA{9, 9, 9, 0})), false, []byte{255, 255, 255, 255}},
	} {
		h, inColour, err := read(c.file, Shape{2, 2, 3})
		_, inGrey, _ := read(c.file, Shape{5, 7, 1})
		if err != nil || h.Grey != c.grey || !near(inColour, bytes.Repeat(c.want[:3], 4), 1) || !near(inGrey, bytes.Repeat(c.want[3:], 35), 1) {
			t.Errorf("%s: got %+v, %v, %v and %v", name, h, inColour, inGrey, err)
		}
	}
}

func TestStrokesOnNothingStayVisible(t *testing.T) {
	for stroke, want := range map[color.Color][]byte{color.Black: {0, 255}, color.White: {255, 0}} {
		if _, got, err := read(asPNG(blocks(1, []color.Color{stroke, color.Transparent})), Shape{1, 2, 1}); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%v: got %v, %v; want %v", stroke, got, err, want)
		}
	}
}

func TestShrinkingAveragesFineDetail(t *testing.T) {
	stripes := blocks(1, slices.Repeat(greys(0, 0, 0, 240), 100))
	if _, got, err := read(asPNG(stripes), Shape{1, 4, 1}); err != nil || !near(got, []byte{60, 60, 60, 60}, 2) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestBadFilesAreRefusedWithTheirCause(t *testing.T) {
	m := blocks(16, greys(0, 200))
	whole, photo := asPNG(m), asJPEG(m)
	claiming := func(width, height uint32) []byte {
		header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, width), height)
		return slices.Concat([]byte(pngMagic), chunk("IHDR", append(header, 8, 0, 0, 0, 0)), whole[afterHeader:])
	}
	scan := photo[bytes.Index(photo, []byte{0xff, 0xda}) : len(photo)-2]
	for _, c := range []struct {
		file []byte
		want string
	}{
		{[]byte("<html>"), "neither"},
		{whole[:20], "ends too soon"},
		{whole[:len(whole)-20], "damaged"},
		{photo[:len(photo)-20], "damaged"},
		{claiming(12000, 12000), "12000x12000 pixels"},
		{claiming(1, MaxSide+1), "on a side"},
		{slices.Concat(photo[:len(photo)-2], bytes.Repeat(scan, maxScans), photo[len(photo)-2:]), "scans"},
	} {
		if _, _, err := read(c.file, Shape{2, 2, 1}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, _, err := read(slices.Concat(photo, bytes.Repeat(scan, 2*maxScans)), Shape{2, 2, 1}); err != nil {
		t.Errorf("what follows a JPEG's end was read: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	m := blocks(4, greys(0, 200))
	f.Add(withEXIF(asPNG(m), binary.BigEndian, 6))
	f.Add(withEXIF(asJPEG(m), binary.LittleEndian, 3))
	f.Fuzz(func(t *testing.T, file []byte) {
		h, err := Inspect(file)
		if err != nil || h.Width*h.Height > 1<<16 {
			return
		}
		shape := Shape{3, 2, 3}
		if sample, _, err := h.Append(nil, file, shape); err == nil && len(sample) != shape.Len() {
			t.Errorf("the sample has %d bytes", len(sample))
		}
	})
}
