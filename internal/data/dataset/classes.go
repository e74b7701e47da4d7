package dataset

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/swarm/swarm/internal/data/records"

	"github.com/swarm/swarm/internal/data/cells"
)

var errManyClasses = fmt.Errorf("there are more than %d classes; name the column of classes with --label, or give --task regress", records.MaxClasses)

// classKey is the same for the spellings of one class: "Cat" and "cat.", "3" and "3.0".
func classKey(name string) string {
	name = cells.Key(name)
	name = cmp.Or(strings.TrimRight(name, "."), name)
	if x, err := strconv.ParseFloat(name, 64); err == nil && math.Abs(x) < 1<<53 {
		return strconv.FormatFloat(x, 'f', -1, 64)
	}
	return name
}

func (t *table) class(name string) (uint16, error) {
	if t.unlabelled {
		return 0, nil
	}
	if class, ok := t.classOf[name]; ok {
		return class, nil
	}
	key := classKey(name)
	class, ok := t.classOf[key]
	switch {
	case ok:
		return class, nil
	case !utf8.ValidString(name):
		return 0, errNotUTF8
	case t.hasModel:
		return 0, fmt.Errorf("the model has no class %q; its classes are %s", clip(name), listSome(t.classes))
	case len(t.classes) == records.MaxClasses:
		return 0, errManyClasses
	}
	if slices.Contains([]string{"n/a", "#n/a", "nan", "null", "#div/0!", "#value!", "#ref!"}, key) {
		return 0, fmt.Errorf("the label is %q, which means that it is missing; fill it in, or remove the row", name)
	}
	if _, err := strconv.ParseFloat(key, 64); err == nil {
		name = key
	}
	class = uint16(len(t.classes))
	t.classOf[strings.Clone(key)] = class
	t.classes = append(t.classes, strings.Clone(name))
	return class, nil
}

// compareClasses orders classes by value, or else by name.
func compareClasses(a, b string) int {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	switch {
	case errX == nil && (errY != nil || x < y):
		return -1
	case errY == nil && (errX != nil || y < x):
		return 1
	}
	return cmp.Or(strings.Compare(classKey(a), classKey(b)), strings.Compare(a, b))
}

// sortClasses renumbers the classes in order, so that the order of the rows does not matter.
func (t *table) sortClasses() {
	slices.SortFunc(t.classes, compareClasses)
	renumber := make([]uint16, len(t.classes))
	for i, name := range t.classes {
		renumber[t.classOf[classKey(name)]] = uint16(i)
	}
	for key, class := range t.classOf {
		t.classOf[key] = renumber[class]
	}
	for row := range slices.Chunk(t.data, max(1, t.format.MaxRecord())) {
		binary.LittleEndian.PutUint16(row, renumber[binary.LittleEndian.Uint16(row)])
	}
}
