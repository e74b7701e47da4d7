// Package picture turns a PNG or JPEG file into a sample's bytes: upright, opaque, and of one size.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"math/bits"
	"slices"

	"github.com/bep/imagemeta"
	"github.com/dustin/go-humanize"
)

// Limits on a picture, which are checked before it is decoded.
const (
	MaxPixels = 1 << (25 + 2*(bits.UintSize/64)) // It is 134 million, or 33 million on a 32-bit machine.
	MaxSide   = 1 << 15
	MaxBytes  = 2 * MaxPixels

	// Each scan of a progressive JPEG goes over the whole picture, however short it is. Encoders write about ten.
	maxScans = 64
)

// MagicBytes is as much of a file as [Is] needs.
const MagicBytes = len(pngMagic)

const (
	pngMagic  = "\x89PNG\r\n\x1a\n"
	jpegMagic = "\xff\xd8\xff"
)

// Is reports whether a file that begins so is a PNG or a JPEG, whatever its name.
func Is(head []byte) bool { return isPNG(head) || bytes.HasPrefix(head, []byte(jpegMagic)) }

func isPNG(head []byte) bool { return bytes.HasPrefix(head, []byte(pngMagic)) }

// ErrTooLong is for a file of more than [MaxBytes].
var ErrTooLong = fmt.Errorf("the file is over the limit of %s", humanize.IBytes(MaxBytes))

// A Header is what a file says of its picture.
type Header struct {
	Width, Height int  // They are those of the upright picture.
	Grey          bool // It is stored without colour.

	orientation int // It is EXIF's, from 1 to 8.
}

// Turned reports whether the picture is stored on its side, upside down or mirrored.
func (h Header) Turned() bool { return h.orientation > 1 }

// Inspect reads a file's header and checks the limits, without decoding its pixels.
func Inspect(file []byte) (Header, error) {
	read, format := jpeg.DecodeConfig, imagemeta.JPEG
	switch {
	case !Is(file):
		return Header{}, errors.New("it is neither a PNG nor a JPEG")
	case isPNG(file):
		read, format = png.DecodeConfig, imagemeta.PNG
	}
	c, err := read(bytes.NewReader(file))
	switch {
	case err != nil:
		return Header{}, explain(err)
	case min(c.Width, c.Height) < 1:
		return Header{}, errors.New("it has no pixels")
	case int64(c.Width)*int64(c.Height) > MaxPixels || max(c.Width, c.Height) > MaxSide:
		return Header{}, fmt.Errorf("it has %dx%d pixels, and the limit is %s, or %s on a side", c.Width, c.Height, humanize.Comma(MaxPixels), humanize.Comma(MaxSide))
	case format == imagemeta.JPEG && countScans(file) > maxScans:
		return Header{}, fmt.Errorf("it has more than %d scans, which is the limit", maxScans)
	}
	h := Header{Width: c.Width, Height: c.Height, Grey: isGrey(c.ColorModel, file), orientation: orientation(file, format)}
	if h.isTransposed() {
		h.Width, h.Height = h.Height, h.Width
	}
	return h, nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return errors.New("it is damaged: the file ends too soon")
	case errors.As(err, new(jpeg.UnsupportedError)) || errors.As(err, new(png.UnsupportedError)):
		return fmt.Errorf("it is of a rare kind, and must be saved again (%w)", err)
	}
	return fmt.Errorf("it is damaged (%w)", err)
}

func isGrey(model color.Model, file []byte) bool {
	// The decoder reports a PNG of grey and alpha as one of colours. Its header's colour type tells.
	const colourType, greyAndAlpha = 25, 4
	if palette, ok := model.(color.Palette); ok {
		return !slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b, _ := c.RGBA()
			return r != g || g != b
		})
	}
	return model == color.GrayModel || model == color.Gray16Model || isPNG(file) && file[colourType] == greyAndAlpha
}

// countScans walks a JPEG's segments up to its end, after which a phone may have put a video.
func countScans(file []byte) (scans int) {
	const startOfScan, firstRestart, lastRestart, endOfImage = 0xda, 0xd0, 0xd7, 0xd9
	for at := 2; at < len(file); {
		skipped := bytes.IndexByte(file[at:], 0xff)
		at += skipped + 1
		if skipped < 0 || at+2 >= len(file) || file[at] == endOfImage {
			break
		}
		if file[at] == startOfScan {
			scans++
		}
		if marker := file[at]; marker != 0 && marker != 0xff && (marker < firstRestart || marker > lastRestart) {
			at += 1 + int(file[at+1])<<8 + int(file[at+2])
		}
	}
	return scans
}

func decode(file []byte) (image.Image, error) {
	read := jpeg.Decode
	if isPNG(file) {
		read = png.Decode
	}
	decoded, err := read(bytes.NewReader(file))
	if err != nil {
		return nil, explain(err)
	}
	return decoded, nil
}
