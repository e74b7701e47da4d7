package modeldir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// hubName matches a model's name on Hugging Face. The oldest names have no owner.
var hubName = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)

// IsPublishedName reports whether a name has the form OWNER/MODEL.
func IsPublishedName(name string) bool {
	return hubName.MatchString(name) && strings.Contains(name, "/")
}

// hubCache returns the folder that Hugging Face's tools download to.
func hubCache() string {
	home, _ := os.UserHomeDir() // Without one, only the variables can name the cache.
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	hfHome := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(caches, "huggingface"))
	dir := cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(hfHome, "hub"))
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return dir
}

// cached returns the folder of a model's main branch in Hugging Face's cache, or of
// the only revision there, or "".
func cached(name string) string {
	if !hubName.MatchString(name) {
		return ""
	}
	repository := filepath.Join(hubCache(), "models--"+strings.ReplaceAll(name, "/", "--"))
	commits := list(repository, "snapshots")
	main, _ := os.ReadFile(filepath.Join(repository, "refs", "main")) // A download by commit leaves none.
	for _, commit := range commits {
		if (len(commits) == 1 || commit == strings.TrimSpace(string(main))) && exists(repository, "snapshots", commit, configFile) {
			return filepath.Join(repository, "snapshots", commit)
		}
	}
	return ""
}

// NotDownloaded is the error for a name that is neither a folder nor in the cache.
func NotDownloaded(name string) error {
	return fmt.Errorf("there is no model folder %s, and no model of that name in Hugging Face's cache (%s). "+
		"If it is a published model, this downloads it (hf comes with pip install huggingface_hub):\n\n    hf download %[1]s", name, hubCache())
}
