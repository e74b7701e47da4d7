package worker

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/swarm/swarm/wire"
)

func writeFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// unusableDir returns a folder that not even root can make.
func unusableDir(t *testing.T) string {
	return filepath.Join(writeFile(t, filepath.Join(t.TempDir(), "file"), nil), "cache")
}

var (
	frozenContent = bytes.Repeat([]byte("weights "), 100)
	frozenOffer   = wire.Offer{Frozen: true, ID: sha256.Sum256(frozenContent), Size: int64(len(frozenContent))}
)

// openStore opens the transfer of frozenContent, and checks where it resumes.
func openStore(t *testing.T, f *frozenStore, wantHave int64) {
	t.Helper()
	t.Cleanup(f.close)
	if have, err := f.open(t.Context(), frozenOffer, func() error { return nil }); err != nil || have != wantHave {
		t.Fatalf("it has %d bytes, want %d: %v", have, wantHave, err)
	}
}

func finishStore(t *testing.T, f *frozenStore) {
	t.Helper()
	_, err := f.Write(frozenContent[f.have:])
	if err := errors.Join(err, f.verify()); err != nil {
		t.Fatal(err)
	}
	f.release()
	if got, err := f.bytes(); err != nil || !bytes.Equal(got, frozenContent) {
		t.Fatalf("it holds %q: %v", got, err)
	}
}

func TestDiskThatFillsMovesTheTransferToMemory(t *testing.T) {
	f := &frozenStore{cacheDir: t.TempDir()}
	openStore(t, f, 0)
	path := f.path
	_, err := f.Write(frozenContent[:300])
	readOnly, openErr := os.Open(path) // Like a full disk, it can be read and not written.
	if err := errors.Join(err, openErr, f.file.Close()); err != nil {
		t.Fatal(err)
	}
	f.file = readOnly
	finishStore(t, f)
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the part of the file is still there: %v", err)
	}
}

func TestWholeFileNeedsNoLock(t *testing.T) {
	f := &frozenStore{cacheDir: t.TempDir()}
	openStore(t, f, 0)
	finishStore(t, f)
	lock := f.path + ".lock"
	if err := errors.Join(os.Remove(lock), os.Symlink(unusableDir(t), lock)); err != nil {
		t.Skip(err)
	}
	openStore(t, f, frozenOffer.Size)
	finishStore(t, f)
}

func TestDamagedFileIsFetchedAgain(t *testing.T) {
	f := &frozenStore{cacheDir: t.TempDir()}
	openStore(t, f, 0)
	f.release()
	writeFile(t, f.path, append(bytes.Clone(frozenContent), 'x'))
	openStore(t, f, frozenOffer.Size)
	if err := f.verify(); !errors.Is(err, errDamaged) {
		t.Fatal(err)
	}
	openStore(t, f, 0)
	finishStore(t, f)
}

func TestNoHomeFolder(t *testing.T) {
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(name, "")
	}
	f := new(frozenStore)
	_, err := f.open(t.Context(), frozenOffer, func() error { return errors.New("it needs 9 GiB") })
	wantText(t, err, "cannot keep the frozen weights on disk", "--cache-dir", "Nor do they fit in memory: it needs 9 GiB")
	openStore(t, f, 0)
	finishStore(t, f)
}
