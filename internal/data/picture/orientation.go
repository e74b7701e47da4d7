package picture

import (
	"bytes"

	"github.com/bep/imagemeta"
)

// orientation returns EXIF's, or 1 if there is none. Viewers show a picture whose EXIF is damaged as it is stored.
func orientation(file []byte, format imagemeta.ImageFormat) int {
	found := 1
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(file), ImageFormat: format, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			if value, ok := tag.Value.(uint16); ok && 1 <= value && value <= 8 {
				found = int(value)
			}
			return imagemeta.ErrStopWalking
		},
	})
	return found
}

// isTransposed reports whether the stored rows are the upright picture's columns.
func (h Header) isTransposed() bool { return h.orientation >= 5 }

// stored returns where the pixel (x, y) of an upright picture of that size lies as it is stored.
func (h Header) stored(x, y int, upright Shape) (int, int) {
	switch h.orientation {
	case 2, 6:
		x = upright.Width - 1 - x
	case 3, 7:
		x, y = upright.Width-1-x, upright.Height-1-y
	case 4, 8:
		y = upright.Height - 1 - y
	}
	if h.isTransposed() {
		return y, x
	}
	return x, y
}
