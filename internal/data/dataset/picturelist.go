package dataset

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/picture"
)

const maxPictureFiles = 1 << 22

var (
	pictureExtensions = []string{".png", ".jpg", ".jpeg", ".jpe", ".jfif"}

	// foreignExtensions are those of pictures that swarm cannot decode.
	foreignExtensions = []string{".heic", ".heif", ".avif", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".jxl", ".pgm", ".ppm", ".dng", ".cr2", ".nef", ".arw"}

	// litterFolders are left among pictures by other systems, and hold thumbnails or deleted files.
	litterFolders = []string{"__macosx", "@eadir", "$recycle.bin"}
)

// A pictureFile is all that is kept in memory for a picture.
type pictureFile struct {
	path   string
	folder []string // It holds the folders that lead to it from the path given, and is shared with its neighbours.
	size   int64
	header picture.Header
	hash   uint64 // It is of the file's bytes.
	label  uint16
}

// A fileCount counts some files, and names the first few.
type fileCount struct {
	count int
	first []string
}

func (t *fileCount) add(path string) {
	if t.count++; t.count <= 3 {
		t.first = append(t.first, path)
	}
}

func (t fileCount) String() string {
	quoted := make([]string, len(t.first))
	for i, path := range t.first {
		quoted[i] = fmt.Sprintf("%q", path)
	}
	if more := t.count - len(t.first); more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(quoted, ", ")
}

// A pictureList is what lies at a path.
type pictureList struct {
	root            string
	pictures        []*pictureFile
	foreign, strays fileCount

	// These count the strays that another kind of model could read, and their bytes.
	otherData  int
	otherBytes int64

	entries int
	entered map[string]bool // It holds the folders that have been read, so that a loop of links ends.
}

// listPictures finds the pictures at root, in order of name, by their extensions or else their first bytes.
func listPictures(ctx context.Context, root string) (*pictureList, error) {
	info, err := statData(root)
	if err != nil {
		return nil, err
	}
	l := &pictureList{root: root, entered: map[string]bool{}}
	if !info.IsDir() {
		l.addFile(ctx, root, nil, info)
		return l, nil
	}
	return l, l.walk(ctx, root, nil)
}

func (l *pictureList) walk(ctx context.Context, dir string, folder []string) error {
	resolved, err := filepath.EvalSymlinks(dir)
	if err == nil {
		resolved, err = filepath.Abs(resolved)
	}
	if err != nil {
		return err
	}
	if l.entered[resolved] {
		l.strays.add(dir)
		return nil
	}
	l.entered[resolved] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w; check the folder's permissions", err)
	}
	if l.entries += len(entries); l.entries > maxPictureFiles {
		return fmt.Errorf("%s has more than %d files, which is the limit; give a part of it", l.root, maxPictureFiles)
	}
	for _, entry := range entries {
		name, at := entry.Name(), filepath.Join(dir, entry.Name())
		if strings.HasPrefix(name, ".") || slices.Contains(litterFolders, strings.ToLower(name)) {
			continue
		}
		switch info, errStat := os.Stat(at); {
		case errStat == nil && info.IsDir():
			err = l.walk(ctx, at, append(slices.Clip(folder), name))
		default:
			l.addFile(ctx, at, folder, info)
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addFile takes a nil info for a broken link.
func (l *pictureList) addFile(ctx context.Context, at string, folder []string, info os.FileInfo) {
	name := strings.ToLower(filepath.Base(at))
	isNamed, isRegular := slices.Contains(pictureExtensions, path.Ext(name)), info != nil && info.Mode().IsRegular()
	switch {
	case isNamed && info == nil: // Reading it will say what is wrong.
		l.pictures = append(l.pictures, &pictureFile{path: at, folder: folder})
	case isRegular && (isNamed || startsAsPicture(at)):
		l.pictures = append(l.pictures, &pictureFile{path: at, folder: folder, size: info.Size()})
	case slices.Contains(foreignExtensions, path.Ext(name)):
		l.foreign.add(at)
	default:
		l.strays.add(at)
		if f := (file{path: at, name: fileName(name)}); isRegular && f.identify(ctx) == nil && f.kind != kindUnknown && !f.isPaperwork() {
			l.otherData++
			l.otherBytes += info.Size()
		}
	}
}

func startsAsPicture(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, picture.MagicBytes)
	n, _ := io.ReadFull(f, head)
	return picture.Is(head[:n])
}

// IsPictures reports whether path holds pictures for a classifier, and not other data with some pictures among it.
func IsPictures(ctx context.Context, path string) bool {
	l, err := listPictures(ctx, path)
	return err == nil && l.isPictures()
}

// isPictures needs pictures to be nearly all that there is, or to be in classes beside too little else to train on.
func (l *pictureList) isPictures() bool {
	const littleBytes = 32 << 10
	return len(l.pictures)+l.foreign.count > 10*l.otherData || l.otherBytes < littleBytes && len(arrange(l.pictures).train.folders) > 1
}

// noteList tells what else lies among the pictures, and fails if there are none.
func (d *Data) noteList(l *pictureList) error {
	switch {
	case len(l.pictures) == 0 && l.foreign.count > 0:
		return fmt.Errorf("swarm reads PNG and JPEG, and %s has only other kinds of picture: %v; convert them", l.root, l.foreign)
	case len(l.pictures) == 0:
		return fmt.Errorf("%s holds no PNG or JPEG pictures; give a folder of them", l.root)
	case l.foreign.count > 0:
		d.warnf("skipped %s of other kinds than PNG and JPEG: %v; convert them to use them", counted(l.foreign.count, "picture"), l.foreign)
	}
	if l.strays.count > 0 {
		d.notef("skipped %s among the pictures: %v", counted(l.strays.count, "stray file"), l.strays)
	}
	return nil
}
