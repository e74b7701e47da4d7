package dataset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/swarm/swarm/internal/data/picture"
)

// picturesVersion changes whenever the same files would give other pixels.
const picturesVersion = 1

const (
	// Pictures are read up to this many at a time, by at most maxDecoders goroutines.
	pictureGroup, maxDecoders = 64, 8

	// Finding a file's header and hash counts for one part in so many of the progress, and decoding it for the rest.
	inspectionParts = 8

	maxNamedFaults = 20
)

// A pictureReader reads files in parallel, and takes their results in order.
type pictureReader struct {
	meter  *meter
	faults int // It counts the pictures that are left out.
	named  []string
}

// each calls work for each picture with its place in a group, and then done for each of that group in turn.
func (r *pictureReader) each(pictures []*pictureFile, work func(place int, p *pictureFile) error, done func(place int, p *pictureFile, fault error) error) error {
	var faults [pictureGroup]error
	for len(pictures) > 0 {
		group := pictures[:groupLen(pictures)]
		pictures = pictures[len(group):]
		var workers errgroup.Group
		workers.SetLimit(min(runtime.GOMAXPROCS(0), maxDecoders))
		for i, p := range group {
			workers.Go(func() error {
				if r.meter.ctx.Err() == nil {
					faults[i] = work(i, p)
				}
				return r.meter.ctx.Err()
			})
		}
		err := workers.Wait()
		for i := 0; i < len(group) && err == nil; i++ {
			err = done(i, group[i], faults[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// groupLen makes a group of large files short, so that progress is reported every few seconds.
func groupLen(pictures []*pictureFile) (n int) {
	const enoughBytes = 8 << 20
	var bytes int64
	for n < min(len(pictures), pictureGroup) && (n < maxDecoders || bytes < enoughBytes) {
		bytes += pictures[n].size
		n++
	}
	return n
}

func (r *pictureReader) leaveOut(p *pictureFile, why string) {
	if r.faults++; r.faults <= maxNamedFaults {
		r.named = append(r.named, fmt.Sprintf("%q is left out: %s", p.path, why))
	}
}

func (p *pictureFile) read() ([]byte, error) {
	if p.size > picture.MaxBytes {
		return nil, picture.ErrTooLong
	}
	content, err := os.ReadFile(p.path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("it cannot be read: %w", cause.Err)
	}
	return content, err
}

// inspect sets each picture's header and hash, and returns those that are within the limits.
func (r *pictureReader) inspect(pictures []*pictureFile) (sound []*pictureFile, err error) {
	err = r.each(pictures, func(_ int, p *pictureFile) error {
		content, err := p.read()
		if err == nil {
			p.hash = xxh3.Hash(content)
			p.header, err = picture.Inspect(content)
		}
		return err
	}, func(_ int, p *pictureFile, fault error) error {
		if fault != nil {
			r.leaveOut(p, fault.Error())
			return r.meter.add(p.size)
		}
		sound = append(sound, p)
		return r.meter.add(p.size / inspectionParts)
	})
	return sound, err
}

// decoded is some pictures' pixels. In the cache it is a corpus whose body is those pixels, with no
// labels, and whose index is the exported fields as JSON.
type decoded struct {
	*corpus     `json:"-"`
	Damaged     map[int]string `json:"damaged"` // It gives the cause, by the file's place among those given.
	Transparent int            `json:"transparent"`

	pictures []*pictureFile // These are the files that are not damaged, in the body's order.
}

// decode returns the pictures in a shape, from the cache if it has them. With keep, even a few are put there.
func (r *pictureReader) decode(pictures []*pictureFile, shape picture.Shape, keep bool) (d *decoded, err error) {
	var entry string
	if dir := cacheDir(); dir != "" {
		entry = filepath.Join(dir, digest(picturesVersion, shape.Height, shape.Width, shape.Channels, hashPictures(pictures, false))+picturesSuffix)
	}
	d, err = openDecoded(entry, len(pictures), shape)
	if err != nil {
		d, err = r.decodeAll(pictures, shape, entry, keep)
	}
	if err != nil {
		return nil, err
	}
	for i, p := range pictures {
		if why, damaged := d.Damaged[i]; damaged {
			r.leaveOut(p, why)
		} else {
			d.pictures = append(d.pictures, p)
		}
	}
	return d, nil
}

func hashPictures(pictures []*pictureFile, withLabels bool) xxh3.Uint128 {
	h := xxh3.New()
	for _, p := range pictures {
		fmt.Fprintln(h, p.hash)
		if withLabels {
			fmt.Fprintln(h, p.label)
		}
	}
	return h.Sum128()
}

func openDecoded(entry string, files int, shape picture.Shape) (*decoded, error) {
	c, err := openEntry(entry)
	if err != nil {
		return nil, err
	}
	d := &decoded{corpus: c}
	err = json.NewDecoder(io.NewSectionReader(c.index, 0, c.IndexBytes)).Decode(d)
	if err != nil || c.BodyBytes != int64(files-len(d.Damaged))*int64(shape.Len()) {
		return nil, errors.Join(errors.New("the cache entry is damaged"), c.Close())
	}
	_ = os.Chtimes(entry, time.Time{}, time.Now()) // A read-only cache serves too.
	return d, nil
}

var errChanged = errors.New("changed while the pictures were being read; start again once nothing writes to it")

func (r *pictureReader) decodeAll(pictures []*pictureFile, shape picture.Shape, entry string, keep bool) (*decoded, error) {
	var (
		body, index spool
		pixels      [pictureGroup][]byte
		transparent [pictureGroup]bool
	)
	defer body.discard()
	defer index.discard()
	d, taken := &decoded{Damaged: map[int]string{}}, 0
	room := semaphore.NewWeighted(picture.MaxPixels) // Several pictures take no more memory than the largest one may.
	err := r.each(pictures, func(place int, p *pictureFile) error {
		size := int64(p.header.Width) * int64(p.header.Height)
		if err := room.Acquire(context.Background(), size); err != nil {
			return err
		}
		defer room.Release(size)
		content, err := p.read()
		if err != nil || xxh3.Hash(content) != p.hash {
			return errChanged
		}
		pixels[place], transparent[place], err = p.header.Append(pixels[place][:0], content, shape)
		return err
	}, func(place int, p *pictureFile, fault error) (err error) {
		switch {
		case errors.Is(fault, errChanged):
			err = fmt.Errorf("%q %w", p.path, fault)
		case fault != nil:
			d.Damaged[taken] = fault.Error()
		default:
			_, err = body.Write(pixels[place])
		}
		if fault == nil && transparent[place] {
			d.Transparent++
		}
		taken++
		return errors.Join(err, r.meter.add(p.size-p.size/inspectionParts))
	})
	if err == nil {
		err = json.NewEncoder(&index).Encode(d)
	}
	if err == nil && keep {
		err = body.flush()
	}
	if err == nil {
		d.corpus, err = seal(summary{}, &body, &index, entry)
	}
	return d, err
}
