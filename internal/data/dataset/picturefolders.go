package dataset

import (
	"maps"
	"slices"
	"strings"
)

// A level is some pictures, sorted by the next folder on the way to each.
type level struct {
	depth   int
	folders map[string][]*pictureFile
	loose   []*pictureFile // These lie in no further folder.
}

// newLevel looks past a lone folder of folders, such as unpacking an archive makes.
func newLevel(pictures []*pictureFile, depth int) level {
	l := level{depth: depth, folders: map[string][]*pictureFile{}}
	for _, p := range pictures {
		if len(p.folder) > depth {
			l.folders[p.folder[depth]] = append(l.folders[p.folder[depth]], p)
		} else {
			l.loose = append(l.loose, p)
		}
	}
	if len(l.folders) != 1 {
		return l
	}
	if inner := l.enter(l.names()[0]); 2*inner.sorted() > len(pictures) {
		inner.loose = append(inner.loose, l.loose...)
		return inner
	}
	return l
}

func (l level) enter(name string) level { return newLevel(l.folders[name], l.depth+1) }

func (l level) names() []string { return slices.SortedFunc(maps.Keys(l.folders), compareClasses) }

// sorted counts the pictures that lie in a folder.
func (l level) sorted() (n int) {
	for _, pictures := range l.folders {
		n += len(pictures)
	}
	return n
}

// An arrangement is how a set of pictures is laid out. The folders of train and held are classes.
type arrangement struct {
	train, held level    // held has no folders unless the set has a labelled split of its own.
	heldName    string   // It is the folder that held is.
	unused      []string // These are other folders beside those two.
	loose       []*pictureFile
}

// arrange takes the top folders for splits if one is named for training and has classes in it.
// Beside other classes, such as car and bus, a folder named train is a class too.
func arrange(pictures []*pictureFile) arrangement {
	top := newLevel(pictures, 0)
	var by [splitTest + 1][]string
	for _, name := range top.names() {
		kind := file{name: strings.ReplaceAll(strings.ToLower(name), "testing", "test")}.split()
		if len(top.enter(name).folders) > 0 {
			by[kind] = append(by[kind], name)
		}
	}
	held := slices.Concat(by[splitTest], by[splitValidation])
	isTest := func(name string) bool { return file{name: strings.ToLower(name)}.split() > splitTrain }
	if by[splitTrain] == nil || held == nil && !slices.ContainsFunc(top.names(), isTest) {
		return arrangement{train: top, loose: top.loose}
	}
	a := arrangement{train: top.enter(by[splitTrain][0])}
	if held != nil {
		a.heldName, a.held = held[0], top.enter(held[0])
	}
	a.loose = slices.Concat(top.loose, a.train.loose, a.held.loose)
	a.unused = slices.DeleteFunc(top.names(), func(name string) bool { return name == by[splitTrain][0] || name == a.heldName })
	return a
}

// noteArrangement tells which pictures have no part.
func (d *Data) noteArrangement(a arrangement, root string) {
	if len(a.unused) > 0 {
		d.notef("folders of %s that are not read: %s", root, listSome(a.unused))
	}
	var loose fileCount
	for _, p := range a.loose {
		loose.add(p.path)
	}
	if loose.count > 0 {
		d.warnf("skipped %s in no class's folder: %v", counted(loose.count, "picture"), loose)
	}
}
