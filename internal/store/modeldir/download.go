package modeldir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxEntries bounds how much of any one folder is searched for signs of a download.
const maxEntries = 1 << 14

// partialSuffixes end the names that browsers and download tools give to a file
// until it is whole.
var partialSuffixes = []string{".incomplete", ".part", ".partial", ".filepart", ".crdownload", ".download", ".opdownload", ".aria2", ".tmp"}

// CheckDownload returns an error if a download into the folder began and did not
// end. Tools leave such signs behind even after a later try succeeds, so call it
// only when a file is missing.
func (f *Folder) CheckDownload() error {
	for _, find := range []func(dir string) string{partialFile, unfinishedLocalDownload, unfinishedCachedDownload} {
		if sign := find(f.Dir); sign != "" {
			return fmt.Errorf("the download of %s did not finish, or is still going on (%s is left of it); download it again", f.Dir, sign)
		}
	}
	return nil
}

// partialFile returns a file that some tool was still writing, or "".
func partialFile(dir string) string {
	for _, name := range list(dir) {
		if slices.Contains(partialSuffixes, filepath.Ext(name)) || isStrayWeights(name) {
			return filepath.Join(dir, name)
		}
	}
	// Git LFS and ModelScope write to a folder of their own, and then move the file.
	for _, staging := range []string{".git/lfs/incomplete", "._____temp"} {
		if names := list(dir, staging); len(names) > 0 {
			return filepath.Join(dir, staging, names[0])
		}
	}
	return ""
}

// isStrayWeights reports whether a name is that of weights with something added,
// as in rsync's .model.safetensors.Ab12Cd or wget's model.safetensors?download=true.
func isStrayWeights(name string) bool {
	_, added, found := strings.Cut(name, ".safetensors")
	return found && added != "" && name != indexFile
}

// unfinishedLocalDownload returns what `hf download --local-dir` left of a file
// that it did not finish, or "". It takes NAME.lock before it fetches a file, and
// writes NAME.metadata afterwards. Newer versions remove the .incomplete file
// when they are interrupted, so the lock may be the only sign.
func unfinishedLocalDownload(dir string) string {
	for _, state := range []string{".cache/huggingface/download", ".huggingface/download"} {
		for _, name := range list(dir, state) {
			file, locked := strings.CutSuffix(name, ".lock")
			if filepath.Ext(name) == ".incomplete" || locked && !exists(dir, state, file+".metadata") && !exists(dir, file) {
				return filepath.Join(dir, state, name)
			}
		}
	}
	return ""
}

// unfinishedCachedDownload is the same for a folder in Hugging Face's cache,
// HUB/REPOSITORY/snapshots/COMMIT. A file's content goes to REPOSITORY/blobs/HASH,
// under the lock HUB/.locks/REPOSITORY/HASH.lock.
func unfinishedCachedDownload(dir string) string {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil || filepath.Base(filepath.Dir(dir)) != "snapshots" {
		return ""
	}
	repository := filepath.Dir(filepath.Dir(dir))
	blobs := filepath.Join(repository, "blobs")
	for _, name := range list(blobs) {
		if filepath.Ext(name) == ".incomplete" {
			return filepath.Join(blobs, name)
		}
	}
	// Without symbolic links, as on Windows, a finished blob is moved into the
	// snapshot, and its absence says nothing.
	if _, err := os.Readlink(filepath.Join(dir, configFile)); err != nil {
		return ""
	}
	locks := filepath.Join(filepath.Dir(repository), ".locks", filepath.Base(repository))
	for _, name := range list(locks) {
		if hash, locked := strings.CutSuffix(name, ".lock"); locked && !exists(blobs, hash) {
			return filepath.Join(locks, name)
		}
	}
	return ""
}

// checkLinks refuses a folder in which a file of the model is a link to nothing.
func checkLinks(dir string) error {
	for _, name := range list(dir) {
		if filepath.Ext(name) != ".safetensors" && !slices.Contains([]string{configFile, indexFile, "tokenizer.json", "tokenizer_config.json"}, name) {
			continue
		}
		path := filepath.Join(dir, name)
		if target, err := os.Readlink(path); err == nil && !exists(path) {
			return fmt.Errorf("%s is a link to %s, which cannot be found; download the model again or, if this is a copy from Hugging Face's cache, copy it with cp -L", path, target)
		}
	}
	return nil
}

// list returns the sorted names in a folder, or none if it cannot be read.
func list(elem ...string) []string {
	path := filepath.Join(elem...)
	if info, err := os.Stat(path); err != nil || !info.IsDir() { // opening a pipe would block
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxEntries)
	slices.Sort(names)
	return names
}
