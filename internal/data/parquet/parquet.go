// Package parquet reads the columns of a Parquet file, a page at a time, and puts rows together as JSON.
//
// parquet-go decodes the values. It allocates whatever sizes a file asks for, and
// panics on some damage, so it is never shown the file itself: only a footer that
// describes one column, and pages that have been decompressed within the
// limits here and found to hold what they claim.
package parquet

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"
)

// Limits on a file. Writers aim at pages of 1 MiB.
const (
	maxPageBytes  = 256 << 20
	maxPageValues = 1 << 24
	maxHeldBytes  = 512 << 20 // in the dictionaries and current pages of all columns that are read together
	maxItems      = 1 << 17   // row groups and columns together
	maxDepth      = 32        // of lists and structs within each other
)

const magic = "PAR1"

// A File is a Parquet file whose footer has been read.
type File struct {
	Rows int64

	stored io.ReaderAt
	root   *node
	groups []format.RowGroup
	leaves int
}

// A node is an element of the schema: a column of values, or a group of other nodes.
type node struct {
	format.SchemaElement
	parent   *node // It is nil at the root.
	children []*node
	levels   levels // These are the levels of a value that reaches this node.
	depth    int
	leaf     int // For a column of values, this is its place in each row group.
}

func damaged(cause any) error {
	return fmt.Errorf("it is not a whole Parquet file (%v); download it again", cause)
}

func unsupported(what string, name fmt.Stringer) error {
	return fmt.Errorf("the Parquet %s %v is not implemented; write the file again with pyarrow's defaults", what, name)
}

// Open reads a file's footer.
func Open(stored io.ReaderAt, size int64) (*File, error) {
	var tail [8]byte // The footer's length, and the magic.
	if _, err := stored.ReadAt(tail[:], size-8); err != nil || string(tail[4:]) != magic {
		return nil, damaged("its end is missing")
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	var meta format.FileMetaData
	if err := decodeThrift(bufio.NewReader(io.NewSectionReader(stored, max(0, size-8-length), length)), &meta); err != nil {
		return nil, damaged(err)
	}
	f := &File{Rows: meta.NumRows, stored: stored, groups: meta.RowGroups}
	return f, f.readSchema(meta.Schema)
}

// readSchema builds the tree that a list of elements gives in depth-first order.
func (f *File) readSchema(elements []format.SchemaElement) error {
	if len(elements) == 0 {
		return damaged("it has no schema")
	}
	f.root = &node{SchemaElement: elements[0]}
	parent := f.root
	for _, e := range elements[1:] {
		for parent != f.root && len(parent.children) >= int(parent.NumChildren.V) {
			parent = parent.parent
		}
		if parent.depth == maxDepth {
			return fmt.Errorf("its lists and structs are nested more than %d deep; write such a column as JSON in a string", maxDepth)
		}
		n := &node{SchemaElement: e, parent: parent, levels: parent.levels, depth: parent.depth + 1, leaf: f.leaves}
		n.levels.enter(e.RepetitionType.V)
		if e.NumChildren.V <= 0 && e.Type.Valid {
			f.leaves++
		}
		parent.children, parent = append(parent.children, n), n
	}
	return nil
}

// Columns returns the names at the top of the schema.
func (f *File) Columns() (names []string) {
	for _, n := range f.root.children {
		names = append(names, n.Name)
	}
	return names
}

// Strings finds a column of strings by its path in the schema, in any letter case: "text",
// or "messages", "list", "element", "role". A path of one name has one value a row.
func (f *File) Strings(path ...string) (*Column, error) {
	n := f.root
	for _, name := range path {
		i := slices.IndexFunc(n.children, func(child *node) bool { return strings.EqualFold(child.Name, name) })
		if i < 0 {
			n = f.root
			break
		}
		n = n.children[i]
	}
	if n == f.root || !n.Type.Valid || n.Type.V != format.ByteArray || n.depth == 1 && n.RepetitionType.V == format.Repeated {
		names := f.Columns()
		return nil, fmt.Errorf("it has no column of strings named %q, only %.40q; rename one, or write the rows as JSON Lines",
			strings.Join(path, "."), names[:min(len(names), 12)])
	}
	return f.column(n, new(pageMemory))
}

func (n *node) isRequiredString() bool {
	return len(n.children) == 0 && n.Type.V == format.ByteArray && n.levels == n.parent.levels
}
