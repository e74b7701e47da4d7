package dataset

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/picture"
	"github.com/swarm/swarm/internal/data/records"
)

// PictureOptions say how pictures are read for a convnet.
type PictureOptions struct {
	Shape   picture.Shape // It is a model's, or zero to choose one from the pictures.
	Side    int           // If it is not zero, the chosen shape has as many pixels as a square of that side.
	MaxSide int           // It bounds the chosen shape.
	More    []string      // Under Options.Unlabelled, these paths are read after Options.Path.
}

// openPictures fills d with data for a convnet: PNG and JPEG files, or else the pixels of IDX or CSV.
func openPictures(ctx context.Context, o Options, d *Data) error {
	l, err := listPictures(ctx, o.Path)
	if err != nil {
		return err
	}
	if len(o.Pictures.More) == 0 && !l.isPictures() {
		if isTable, _ := IsTable(ctx, o.Path); isTable {
			return openPixels(ctx, o, d)
		}
	}
	if o.Label != "" {
		return fmt.Errorf("a picture's class is the name of its folder, so --label does not apply to %s; leave it out", o.Path)
	}
	train, held, err := d.choosePictures(ctx, o, l)
	if err == nil {
		err = d.readPictures(ctx, o, train, held)
	}
	if err != nil || o.Unlabelled {
		return err
	}
	return d.summariseLabels()
}

// openPixels reads a table whose rows are grey pictures.
func openPixels(ctx context.Context, o Options, d *Data) error {
	if err := openTable(ctx, o, d); err != nil {
		return err
	}
	switch want := o.Pictures.Shape; {
	case d.Shape.Len() == 0 || d.Format.Floats || d.Schema != nil:
		return fmt.Errorf("the rows of %s are not grey pictures of bytes, and a convnet needs pictures; give --model mlp", o.Path)
	case want.Len() > 0 && want != d.Shape:
		return fmt.Errorf("the pictures in %s are %v, and the model takes %v; give PNG or JPEG files, which are scaled to fit", o.Path, d.Shape, want)
	case o.Pictures.Side > 0:
		return fmt.Errorf("--picture-size scales PNG and JPEG files, and %s has none; leave it out", o.Path)
	}
	return nil
}

// choosePictures returns the labelled files to train on and those to hold out, and sets d.Classes.
func (d *Data) choosePictures(ctx context.Context, o Options, l *pictureList) (train, held []*pictureFile, err error) {
	d.Classes = o.Classes
	if err := d.noteList(l); err != nil {
		return nil, nil, err
	}
	switch {
	case o.Unlabelled:
		held, err = d.listMore(ctx, o.Pictures.More)
		return nil, append(l.pictures, held...), err
	case o.Whole:
		held, err = d.evaluatedPictures(l)
		return nil, held, err
	}
	a := arrange(l.pictures)
	if d.Classes == nil {
		if err := d.nameClasses(a.train.names(), o.Path); err != nil {
			return nil, nil, err
		}
	}
	d.noteArrangement(a, o.Path)
	train, err = d.label(a.train)
	switch {
	case err != nil:
	case o.EvalPath != "":
		l, err = listPictures(ctx, o.EvalPath)
		if err == nil {
			err = d.noteList(l)
		}
		if err == nil {
			held, err = d.evaluatedPictures(l)
		}
		if a.heldName != "" {
			d.notef("the folder %q is not read, since there is --eval-data", a.heldName)
		}
	case a.heldName != "":
		d.notef("the folder %q is held out", a.heldName)
		held, err = d.label(a.held)
	}
	return train, held, err
}

func (d *Data) listMore(ctx context.Context, paths []string) (pictures []*pictureFile, err error) {
	for _, path := range paths {
		l, err := listPictures(ctx, path)
		if err == nil {
			err = d.noteList(l)
		}
		if err != nil {
			return nil, err
		}
		pictures = append(pictures, l.pictures...)
	}
	return pictures, nil
}

// evaluatedPictures returns those of a folder's test split if it has one. Pictures with
// no folders below the path given have the class of the folder that they lie in.
func (d *Data) evaluatedPictures(l *pictureList) ([]*pictureFile, error) {
	a := arrange(l.pictures)
	if len(a.train.folders) == 0 {
		dir, err := filepath.Abs(filepath.Dir(l.pictures[0].path))
		if err != nil {
			return nil, err
		}
		return d.label(level{folders: map[string][]*pictureFile{filepath.Base(dir): l.pictures}})
	}
	d.noteArrangement(a, l.root)
	if a.heldName == "" {
		return d.label(a.train)
	}
	d.notef("using the test split, %q", a.heldName)
	return d.label(a.held)
}

func (d *Data) nameClasses(names []string, root string) error {
	const remedy = "put each class's pictures in a folder of its own, named for it, and give the folder above those"
	switch {
	case len(names) == 0:
		return fmt.Errorf("the pictures at %s are in no folders that could name their classes; %s", root, remedy)
	case len(names) == 1:
		return fmt.Errorf("the only class in %s is %s, and a classifier needs two or more; %s", root, listSome(names), remedy)
	case len(names) > records.MaxClasses:
		return fmt.Errorf("%s has %d folders of pictures, and the limit is %d classes; %s", root, len(names), records.MaxClasses, remedy)
	}
	for i, name := range names {
		if !utf8.ValidString(name) {
			return fmt.Errorf("the name of the folder %q in %s is not UTF-8; rename it", name, root)
		}
		if i > 0 && classKey(name) == classKey(names[i-1]) {
			d.warnf("the folders %q and %q are taken for two classes; if they are one, move their pictures together", names[i-1], name)
		}
	}
	d.Classes = names
	return nil
}

// label gives each folder's pictures its class, and returns them all in the order of the classes.
func (d *Data) label(l level) (pictures []*pictureFile, err error) {
	classOf := newTable(Options{Classes: d.Classes}).classOf
	for _, name := range l.names() {
		class, ok := classOf[name]
		if !ok {
			class, ok = classOf[classKey(name)]
		}
		if !ok {
			return nil, fmt.Errorf("%q lies in a folder %q, and the model has no such class; its classes are %s, so rename or remove that folder",
				l.folders[name][0].path, name, listSome(d.Classes))
		}
		for _, p := range l.folders[name] {
			p.label = class
		}
		pictures = append(pictures, l.folders[name]...)
	}
	if pictures == nil {
		return nil, errors.New("the pictures are in no folders that name their classes; put each in a folder named for its class")
	}
	return pictures, nil
}

// readPictures makes d's sets. If held is nil, it draws them from train.
func (d *Data) readPictures(ctx context.Context, o Options, train, held []*pictureFile) error {
	r := &pictureReader{meter: &meter{ctx: ctx, report: o.Progress}}
	for _, p := range slices.Concat(train, held) {
		r.meter.total += p.size
	}
	d.Shape = o.Pictures.Shape
	var sets []pictureSet
	for _, files := range [][]*pictureFile{train, held} {
		if files == nil {
			continue
		}
		all, err := d.decodeSet(r, o, files)
		if err != nil {
			return err
		}
		if held == nil {
			trained, drawn := all.split(d.Shape, len(d.Classes))
			sets = append(sets, trained, drawn)
		} else {
			sets = append(sets, all.subset(d.Shape, nil))
		}
	}
	r.meter.finish()
	d.Warnings = append(d.Warnings, r.named...)
	if r.faults > len(r.named) {
		d.warnf("%d pictures are left out in all", r.faults)
	}
	d.Format = records.Format{Inputs: d.Shape.Len(), Classes: len(d.Classes)}
	eval := sets[len(sets)-1]
	d.Eval = eval
	d.noteChanges(sets)
	if o.Whole {
		for _, p := range eval.files() {
			d.Files = append(d.Files, p.path)
		}
		return nil
	}
	if eval.Len() == 0 {
		return fmt.Errorf("%s has one picture of each class, and some are needed to hold out; give more", o.Path)
	}
	d.Train = sets[0]
	// Decoders differ in their last bits between machines and versions of Go, so the files are hashed, and not the pixels.
	d.Fingerprint = digest("pictures", d.Shape.String(), hashPictures(sets[0].files(), true), hashPictures(eval.files(), true))
	d.notef("%d pictures to train on and %d held out, in %d classes: %s", d.Train.Len(), eval.Len(), len(d.Classes), listSome(d.Classes))
	d.warnOfCopies(sets[0], eval)
	return d.measure(d.Train, true)
}

// decodeSet chooses d.Shape if there is none yet. It fails if no picture can be read.
func (d *Data) decodeSet(r *pictureReader, o Options, files []*pictureFile) (*decoded, error) {
	before := len(r.named)
	noneRead := func() error {
		causes := r.named[min(before, len(r.named)-1):]
		causes = causes[:min(len(causes), 3)]
		return fmt.Errorf("of %s, none can be read: %s", counted(len(files), "picture"), strings.Join(causes, "; "))
	}
	sound, err := r.inspect(files)
	switch {
	case err != nil:
		return nil, err
	case sound == nil:
		return nil, noneRead()
	case d.Shape.Len() == 0:
		d.Shape = chooseShape(sound, o.Pictures.Side, o.Pictures.MaxSide)
	}
	all, err := r.decode(sound, d.Shape, !o.Unlabelled)
	if err != nil {
		return nil, err
	}
	d.open = append(d.open, all)
	if all.pictures == nil {
		return nil, noneRead()
	}
	return all, nil
}

// noteChanges tells what was done to the pictures.
func (d *Data) noteChanges(sets []pictureSet) {
	var scaled, turned, greyed, transparent int
	for i, s := range sets {
		if i == 0 || s.from != sets[0].from {
			transparent += s.from.Transparent
		}
		for _, p := range s.files() {
			if p.header.Width != d.Shape.Width || p.header.Height != d.Shape.Height {
				scaled++
			}
			if p.header.Turned() {
				turned++
			}
			if !p.header.Grey && d.Shape.Channels == 1 {
				greyed++
			}
		}
	}
	note := "pictures are read at " + d.Shape.String()
	for _, change := range []struct {
		count int
		what  string
	}{
		{scaled, "scaled to that, with nothing cut off"}, {greyed, "made grey"}, {turned, "turned as their EXIF says"},
		{transparent, "with transparency put on white, or on black if they are all white"},
	} {
		if change.count > 0 {
			note += fmt.Sprintf("; %d %s", change.count, change.what)
		}
	}
	d.Notes = append(d.Notes, note)
}

// warnOfCopies names held-out files that are trained on too, if they are enough to raise the accuracy.
func (d *Data) warnOfCopies(train, held pictureSet) {
	trained := make(map[uint64]bool, train.Len())
	for _, p := range train.files() {
		trained[p.hash] = true
	}
	var copies fileCount
	for _, p := range held.files() {
		if trained[p.hash] {
			copies.add(p.path)
		}
	}
	if 100*int64(copies.count) >= held.Len() {
		d.warnf("%d of the %d held-out pictures are copies of training pictures, so the accuracy will look better than it is: %v", copies.count, held.Len(), copies)
	}
}
