package picture

import (
	"fmt"
	"image"
	"image/color"

	"golang.org/x/image/draw"
)

// A Shape is that of a sample, whose bytes are in the order row, column, channel.
type Shape struct {
	Height, Width int
	Channels      int // 1 is grey, and 3 is red, green and blue.
}

// Len returns the bytes in a sample.
func (s Shape) Len() int { return s.Height * s.Width * s.Channels }

func (s Shape) String() string {
	if s.Channels == 1 {
		return fmt.Sprintf("%dx%d in grey", s.Width, s.Height)
	}
	return fmt.Sprintf("%dx%d in colour", s.Width, s.Height)
}

// Append decodes a file that gave this header, and appends all of its picture, stretched to the
// shape. It reports whether any of it was transparent. Saved models rely on these very bytes.
func (h Header) Append(dst, file []byte, s Shape) (_ []byte, transparent bool, err error) {
	decoded, err := decode(file)
	if err != nil {
		return dst, false, err
	}
	scaled := image.NewRGBA(image.Rect(0, 0, s.Width, s.Height))
	if h.isTransposed() {
		scaled = image.NewRGBA(image.Rect(0, 0, s.Height, s.Width))
	}
	if decoded.Bounds() == scaled.Bounds() {
		draw.Draw(scaled, scaled.Bounds(), decoded, image.Point{}, draw.Src)
	} else {
		draw.BiLinear.Scale(scaled, scaled.Bounds(), decoded, decoded.Bounds(), draw.Src, nil) // It averages all pixels that it covers.
	}
	transparent = !scaled.Opaque()
	onWhite := transparent && !vanishesOnWhite(scaled)
	for y := range s.Height {
		for x := range s.Width {
			c := scaled.RGBAAt(h.stored(x, y, s)) // Its colours are already times its alpha, as on black.
			if behind := 255 - c.A; onWhite {
				c = color.RGBA{c.R + behind, c.G + behind, c.B + behind, 255}
			}
			if s.Channels == 1 {
				dst = append(dst, luma(c))
			} else {
				dst = append(dst, c.R, c.G, c.B)
			}
		}
	}
	return dst, transparent, nil
}

// luma is brightness as JPEG reckons it.
func luma(c color.RGBA) byte {
	y, _, _ := color.RGBToYCbCr(c.R, c.G, c.B)
	return y
}

// vanishesOnWhite reports whether a picture shows something, and nothing but white, as chalk strokes do.
func vanishesOnWhite(m *image.RGBA) bool {
	const faint = 16
	shows := false
	for i := 0; i < len(m.Pix); i += 4 {
		alpha := m.Pix[i+3]
		if alpha-min(m.Pix[i], m.Pix[i+1], m.Pix[i+2], alpha) > faint {
			return false
		}
		shows = shows || alpha > faint
	}
	return shows
}
