package dataset

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/picture"
)

func plainPicture(width, height int, c color.Color) string {
	m := image.NewPaletted(image.Rect(0, 0, width, height), color.Palette{c})
	var file bytes.Buffer
	must(0, png.Encode(&file, m))
	return file.String()
}

func greyPicture(level int) string { return plainPicture(4, 3, color.Gray{byte(level)}) }

// album returns names and contents for write: n pictures in each folder. A picture's level is its place among them all.
func album(n int, folders ...string) (files []string) {
	for i := range n * len(folders) {
		files = append(files, fmt.Sprintf("%s/%03d.png", folders[i/n], i), greyPicture(i))
	}
	return files
}

func forConvnet(path string) Options {
	return Options{Path: path, Table: true, Pictures: &PictureOptions{MaxSide: 512}}
}

// contents gives each sample's class and the level of its first pixel.
func contents(d *Data, set Set) string {
	var all []string
	for i := range set.Len() {
		s := sample(d, set, i)
		all = append(all, fmt.Sprintf("%s:%v", d.Classes[s.Label], s.Features[0]))
	}
	return strings.Join(all, " ")
}

func said(d *Data) string { return strings.Join(slices.Concat(d.Notes, d.Warnings), "\n") }

func TestLayoutsOfPictures(t *testing.T) {
	for _, c := range []struct {
		folders           []string
		train, held, says string
	}{
		{[]string{"train/cat", "train/dog", "test/cat", "test/dog"}, "cat:0 dog:1", "cat:2 dog:3", `"test" is held out`},
		{[]string{"pets/Training/cat", "pets/Training/dog", "pets/Testing/DOG"}, "cat:0 dog:1", "dog:2", `"Testing" is held out`},
		{[]string{"seg_train/seg_train/10", "seg_train/seg_train/9", "seg_test/seg_test/9", "seg_pred/seg_pred"}, "9:1 10:0", "9:2", `not read: "seg_pred"`},
		{[]string{"train/a", "train/b", "valid/a", "test/b"}, "a:0 b:1", "b:3", `not read: "valid"`},
		{[]string{"train/a", "train/b", "val/a", "test"}, "a:0 b:1", "a:2", `not read: "test"`},
		{[]string{"train/a/x", "train/a/y/z", "train/b", "train", "test/a"}, "a:0 a:1 b:2", "a:4", "skipped 1 picture in no class's folder"},
		{[]string{"train/A", "train/a", "test/a"}, "A:0 a:1", "a:2", "taken for two classes"},
	} {
		root := write(t, album(1, c.folders...)...)
		d := open(t, forConvnet(root))
		if train, held := contents(d, d.Train), contents(d, d.Eval); train != c.train || held != c.held || !strings.Contains(said(d), c.says) || !IsPictures(t.Context(), root) {
			t.Errorf("%q: trains on %s, holds out %s, and says %s", c.folders, train, held, said(d))
		}
	}
}

func TestATenthOfEachClassIsHeldOut(t *testing.T) {
	for _, folders := range [][]string{{"bus", "car", "train/steam"}, {"all/bus", "all/car", "all/train"}, {"train/bus", "train/car", "train/train", "test"}} {
		d := open(t, forConvnet(write(t, album(20, folders...)...)))
		all := slices.Sorted(strings.FieldsSeq(contents(d, d.Train) + " " + contents(d, d.Eval)))
		if fmt.Sprint(d.Classes, d.Baseline.Counts) != "[bus car train] [2 2 2]" || len(slices.Compact(all)) != 60 || d.Mean[0] < 25 || d.Mean[0] > 35 {
			t.Errorf("%q: the classes are %v, the mean is %v, and the held-out pictures are %s", folders, d.Classes, d.Mean, contents(d, d.Eval))
		}
	}
}

func TestLitterAndDamageChangeNothingAndAreNamed(t *testing.T) {
	clean := album(10, "cat", "dog")
	messy := slices.Concat(clean, []string{
		"README.md", "pets", "cat/Thumbs.db", "\x00", "cat/notes.txt", "hm", "cat/.DS_Store", "\x00", "__MACOSX/cat/._000.png", "\x00", "cat/.thumbnails/a.png", greyPicture(1),
		"dog/phone.HEIC", "\x00", "cat/cut.png", greyPicture(7)[:45], "dog/page.jpg", "<html>", "dog/empty.jpeg", "",
	})
	messy[0], messy[2] = "cat/000.JPG", "cat/001"
	root := write(t, messy...)
	must(0, os.Symlink(root, filepath.Join(root, "dog", "loop")))
	must(0, os.Symlink("nowhere", filepath.Join(root, "dog", "gone.png")))
	want := open(t, forConvnet(write(t, clean...)))
	for range 2 { // The second time is from the cache.
		d := open(t, forConvnet(root))
		if d.Fingerprint != want.Fingerprint || contents(d, d.Train) != contents(want, want.Train) || !IsPictures(t.Context(), root) {
			t.Errorf("it trains on %s, not %s", contents(d, d.Train), contents(want, want.Train))
		}
		for _, text := range []string{"skipped 4 stray files", "phone.HEIC", `cut.png" is left out: it is damaged`, `page.jpg" is left out: it is neither`, "empty.jpeg", "gone.png"} {
			if !strings.Contains(said(d), text) {
				t.Errorf("%q is missing from:\n%s", text, said(d))
			}
		}
	}
}

func TestPicturesAreDecodedOnce(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	o := forConvnet(write(t, album(2, "train/a", "train/b", "test/a")...))
	var done, total int64
	o.Progress = func(d, t int64) { done, total = d, t }
	first := open(t, o)
	entries := must(filepath.Glob(filepath.Join(cacheDir(), "*")))
	if len(entries) != 2 || done != total || total == 0 {
		t.Fatalf("the cache holds %q, and the progress ends at %d of %d", entries, done, total)
	}
	for _, entry := range entries {
		content := must(os.ReadFile(entry))
		content[0] = 200
		must(0, os.WriteFile(entry, content, 0o600))
	}
	if d := open(t, o); contents(d, d.Eval) != "a:200 a:5" {
		t.Errorf("the cache was not used: %s", contents(d, d.Eval))
	}
	must(0, os.WriteFile(filepath.Join(o.Path, "test/a/005.png"), []byte(greyPicture(0)), 0o600))
	for _, entry := range entries {
		must(0, os.Truncate(entry, 30))
	}
	d := open(t, o)
	if contents(d, d.Eval) != "a:4 a:0" || contents(d, d.Train) != "a:0 a:1 b:2 b:3" || d.Fingerprint == first.Fingerprint || !strings.Contains(said(d), "1 of the 2 held-out pictures are copies") {
		t.Errorf("after a change, it holds out %s, and says %s", contents(d, d.Eval), said(d))
	}
}

func TestTheShapeFollowsThePictures(t *testing.T) {
	red := color.NRGBA{255, 0, 0, 255}
	for _, c := range []struct {
		usual, odd string
		side       int
		want       string
	}{
		{greyPicture(1), plainPicture(90, 5, color.Gray{}), 0, "4x3 in grey"},
		{greyPicture(1), plainPicture(4, 3, red), 0, "4x3 in colour"},
		{plainPicture(400, 100, red), greyPicture(1), 0, "128x32 in colour"},
		{plainPicture(40, 40, red), greyPicture(1), 100, "100x100 in colour"},
		{plainPicture(1, 3000, red), greyPicture(1), 0, "1x512 in colour"},
	} {
		o := forConvnet(write(t, "a/1.png", c.usual, "a/2.png", c.usual, "b/1.png", c.usual, "b/2.png", c.odd))
		o.Pictures.Side = c.side
		if d := open(t, o); d.Shape.String() != c.want || d.Format.Inputs != d.Shape.Len() {
			t.Errorf("got %v, want %s", d.Shape, c.want)
		}
	}
}

func TestPicturesForATrainedModel(t *testing.T) {
	root := write(t, album(1, "train/cat", "train/dog", "test/cat", "test/dog")...)
	for path, want := range map[string]string{"": "cat:2 dog:3", "train": "cat:0 dog:1", "train/dog": "dog:1", "test/dog/003.png": "dog:3"} {
		o := forConvnet(filepath.Join(root, path))
		o.Whole, o.Classes, o.Pictures.Shape = true, []string{"bird", "cat", "dog"}, picture.Shape{Height: 2, Width: 2, Channels: 3}
		if d := open(t, o); contents(d, d.Eval) != want || d.Format.Inputs != 12 {
			t.Errorf("%q gives %s, want %s", path, contents(d, d.Eval), want)
		}
	}
	o := forConvnet(filepath.Join(root, "train"))
	o.EvalPath = filepath.Join(root, "test", "dog")
	if d := open(t, o); contents(d, d.Eval) != "dog:3" || d.Train.Len() != 2 {
		t.Errorf("with --eval-data, it holds out %s", contents(d, d.Eval))
	}
}

func TestUnusableFoldersOfPictures(t *testing.T) {
	for want, files := range map[string][]string{
		"in no folders that could name": album(3, "."),
		`only class in`:                 album(3, "cat"),
		"one picture of each class":     album(1, "cat", "dog"),
		`a folder "bird"`:               album(1, "train/cat", "train/dog", "test/bird"),
		"only other kinds of picture":   {"cat/a.heic", "\x00", "dog/a.webp", "\x00"},
		"neither a PNG nor a JPEG":      {"cat/a.png", "<html>", "dog/a.png", "<html>"},
		"give --model mlp":              {"a.csv", "x,label\n1,a\n2,b\n3,a\n4,b\n"},
	} {
		refuses(t, forConvnet(write(t, files...)), want)
	}
	refuses(t, Options{Path: write(t, album(2, "cat", "dog")...), Table: true}, "--model convnet")
}

func TestTextWithSomePicturesIsStillText(t *testing.T) {
	if IsPictures(t.Context(), write(t, append(album(5, "figures", "icons"), "one.md", strings.Repeat("Prose. ", 5000), "two.md", "b")...)) {
		t.Error("a manual with its figures is taken for pictures")
	}
}

// A stored run resumes only while its data keeps its fingerprint.
func TestStoredPictures(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	must(0, os.CopyFS(cacheDir(), os.DirFS(filepath.Join("testdata", "pictures-v1", "cache"))))
	entry := must(filepath.Glob(filepath.Join(cacheDir(), "*")))[0]
	before := must(os.Stat(entry))
	d := open(t, forConvnet(filepath.Join("testdata", "pictures-v1", "data")))
	if got := contents(d, d.Train) + " " + contents(d, d.Eval); d.Fingerprint != "4a8345819af7e1b976bcd69370f8de97" || got != "a:1 b:2 b:3 a:0" {
		t.Errorf("the fingerprint is %s, and the samples are %s", d.Fingerprint, got)
	}
	if len(must(os.ReadDir(cacheDir()))) != 1 || !os.SameFile(before, must(os.Stat(entry))) {
		t.Error("the stored entry was not used")
	}
}
