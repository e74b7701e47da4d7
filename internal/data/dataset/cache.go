package dataset

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/zeebo/xxh3"
)

// cacheVersion changes whenever the same files would give other tokens, or
// the layout of an entry changes.
const cacheVersion = 1

// rowsVersion changes instead where only files of rows would give other tokens.
const rowsVersion = 2

// Unused entries, and those that killed processes left unfinished, are removed.
const (
	keepUnused     = 30 * 24 * time.Hour
	keepUnfinished = 24 * time.Hour
)

const (
	entrySuffix      = ".tokens"
	picturesSuffix   = ".pixels"
	unfinishedSuffix = ".partial"
)

// A corpus is tokenised text: one stream of tokens, or records end to end.
// Its cache entry is a file of: body, index, summary as JSON, and that JSON's
// length as a uint32.
//
// Entries are read by position and never mapped. Mapped pages would count
// towards the process's memory, and a 32-bit machine cannot map 3 GB.
type corpus struct {
	summary
	body    io.ReaderAt
	index   io.ReaderAt // Records+1 offsets into body, as uint64
	release func() error
}

type summary struct {
	Version    int      `json:"version"`
	Tokens     int64    `json:"tokens"`
	Records    int64    `json:"records"` // zero for a stream
	BodyBytes  int64    `json:"body_bytes"`
	IndexBytes int64    `json:"index_bytes"`
	Digest     string   `json:"digest"`
	Chats      bool     `json:"chats,omitempty"`
	Rows       int64    `json:"rows,omitempty"` // of JSON, Parquet or CSV
	Notes      []string `json:"notes,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

func (c *corpus) Close() error { return c.release() }

// openCorpus tokenises files, unless the cache has the result.
func openCorpus(ctx context.Context, o Options, files []file) (*corpus, error) {
	key, err := cacheKey(ctx, o, files)
	if err != nil {
		return nil, err
	}
	var entry string
	if dir := cacheDir(); dir != "" {
		entry = filepath.Join(dir, key+entrySuffix)
		if c, err := openEntry(entry); err == nil {
			_ = os.Chtimes(entry, time.Time{}, time.Now()) // a read-only cache serves too
			return c, nil
		}
	}
	return build(ctx, o, files, entry)
}

// cacheKey hashes all that a corpus depends on. Sizes and dates would be
// quicker than content, but can stay the same when a file changes.
func cacheKey(ctx context.Context, o Options, files []file) (string, error) {
	h := xxh3.New()
	fmt.Fprintln(h, cacheVersion, o.Vocab, o.Tokenizer.Fingerprint())
	if o.Unpacked {
		fmt.Fprintln(h, "unpacked", o.Context)
	}
	for _, f := range files {
		fmt.Fprintln(h, f.kind, f.size)
		switch {
		case o.v1 && f.kind == kindJSON:
			fmt.Fprintln(h, o.Context)
		case !o.v1 && f.kind.hasRows():
			fmt.Fprintln(h, rowsVersion, o.Context, digest(o.template())) // Records are cut to the context.
		}
		if f.content != nil {
			_, _ = h.Write(f.content)
			continue
		}
		stored, err := os.Open(f.path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(h, metered{stored, &meter{ctx: ctx}})
		if err = errors.Join(err, stored.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", h.Sum128().Bytes()), nil
}

// cacheDir returns "" if the user has no cache folder.
func cacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "swarm", "corpus")
}

func cacheRemedy() string { return fmt.Sprintf("delete %s and start again", cacheDir()) }

func openEntry(path string) (*corpus, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	var c *corpus
	if err == nil {
		c, err = readEntry(f, info.Size())
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	c.release = f.Close
	return c, nil
}

func readEntry(r io.ReaderAt, size int64) (*corpus, error) {
	const maxSummary = 1 << 16
	var length [4]byte
	if _, err := r.ReadAt(length[:], size-4); err != nil {
		return nil, err
	}
	n := min(int64(binary.LittleEndian.Uint32(length[:])), maxSummary, size-4)
	c := new(corpus)
	if err := json.NewDecoder(io.NewSectionReader(r, size-4-n, n)).Decode(&c.summary); err != nil {
		return nil, err
	}
	if c.Version != cacheVersion || min(c.BodyBytes, c.IndexBytes) < 0 || c.BodyBytes+c.IndexBytes != size-4-n {
		return nil, errors.New("the cache entry is damaged, or of another version")
	}
	c.body = io.NewSectionReader(r, 0, c.BodyBytes)
	c.index = io.NewSectionReader(r, c.BodyBytes, c.IndexBytes)
	return c, nil
}

// seal makes a corpus of what was written. One that outgrew memory becomes the
// cache's entry, if it was written there.
func seal(s summary, body, index *spool, entry string) (*corpus, error) {
	s.Version, s.BodyBytes, s.IndexBytes = cacheVersion, body.size, index.size
	s.Digest = digest(body.hash.Sum128(), index.hash.Sum128())
	if body.file == nil && index.file == nil {
		return &corpus{s, bytes.NewReader(body.buffer), bytes.NewReader(index.buffer), func() error { return nil }}, nil
	}
	trailer, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	trailer = binary.LittleEndian.AppendUint32(trailer, uint32(len(trailer)))
	if _, err := io.Copy(body, bufio.NewReader(io.MultiReader(index.reader(), bytes.NewReader(trailer)))); err != nil {
		return nil, err
	}
	written, err := body.finish()
	if err != nil {
		return nil, err
	}
	if filepath.Dir(written) == filepath.Dir(entry) && os.Rename(written, entry) == nil {
		return openEntry(entry)
	}
	c, err := openEntry(written)
	if os.Remove(written) != nil && err == nil { // Windows keeps a file while it is open
		closeFile := c.release
		c.release = func() error { return errors.Join(closeFile(), os.Remove(written)) }
	}
	return c, err
}

// sweep removes old entries. Whatever it cannot remove is left for next time.
func sweep(dir string) {
	keep := map[string]time.Duration{entrySuffix: keepUnused, picturesSuffix: keepUnused, unfinishedSuffix: keepUnfinished}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		age, ours := keep[filepath.Ext(e.Name())]
		if info, err := e.Info(); ours && err == nil && time.Since(info.ModTime()) > age {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}
