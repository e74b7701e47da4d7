package dataset

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/testing/testenv"
)

const flowers = "length,mass,kind\n1.5,1200,rose\n2.5,1200,iris\n-1,1200,iris\n9,700.25,rose\n"

// listed returns the held-out rows as "class[features]".
func listed(d *Data) string {
	var rows []string
	for number := range d.Eval.Len() {
		s := sample(d, d.Eval, number)
		rows = append(rows, fmt.Sprint(d.Classes[s.Label], s.Features))
	}
	return strings.Join(rows, " ")
}

func TestCSV(t *testing.T) {
	d := open(t, Options{Path: write(t, "a.csv", flowers), Table: true})
	got := fmt.Sprint(d.Label, d.Columns, d.Classes, d.Mean, d.Std, d.Train.Len(), " ", listed(d))
	if want := "kind[length mass] [iris rose] [3.1666667 1033.4166] [4.2491827 235.58441] 3 iris[2.5 1200]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(flowers) }
	_, body, _ := strings.Cut(flowers, "\n")
	want := open(t, Options{Path: write(t, "a.csv", flowers), Table: true}).Fingerprint
	for name, content := range map[string]string{
		"Windows":         "\uFEFF" + replace("\n", "\r\n"),
		"old Mac":         replace("\n", "\r"),
		"Unicode text":    asUTF16(replace(",", "\t")),
		"decimal commas":  replace(",", ";", ".", ","),
		"quoted commas":   replace("1.5", `"1,5"`, "2.5", `"2,5"`, "700.25", `"700,25"`),
		"thousands":       replace("1200", `"1,200"`),
		"their thousands": "sep=;\n" + replace(",", ";", ".", ",", "1200", "1.200"),
		"typography":      replace("1200", "1\u00a0200", "-", "−"),
		"titles":          "Garden survey,,\nMade in 2024\n,,\n" + flowers,
		"empty rows":      replace("iris\n", "iris\n\n , ,\n"),
		"margins":         "," + replace("\n", ",,\n,"),
		"spaces":          replace(",", " , "),
		"spaces only":     replace(",", "  "),
		"spelling":        replace("kind", "KIND", "1200,rose", "1200,Ｒose."),
		"no header":       strings.TrimSpace(body),
		"joined files":    replace("\n9", "\nlength,mass,kind\n9"),
		"row numbers":     ",length,mass,kind\n0,1.5,1200,rose\n1,2.5,1200,iris\n2,-1,1200,iris\n3,9,700.25,rose\n",
		"label first":     "Label,length,mass,note\nrose,1.5,1200,\niris,2.5,1200,\niris,-1,1200,\nrose,9,700.25,\n",
		"R's row names":   "length mass kind\n\"1\" 1.5 1200 rose\n\"2\" 2.5 1200 iris\n\"3\" -1 1200 iris\n\"4\" 9 700.25\trose\n",
		"a footer":        flowers + "Total,4300.25,\n\nSource: the garden\n",
		"currency":        replace("1200", `"$1,200"`, "-1", "(1)", "1.5", "150%"),
		"units":           replace("1200", "1200 g", "kind", "label"),
		"ARFF":            "% Flowers\n@RELATION f\n@attribute length real\n@attribute 'mass' numeric\n@attribute kind {rose, 'iris'}\n\n@data\n" + strings.ReplaceAll(body, "iris", " 'iris'") + "%\n",
		"gzipped":         gzipped(flowers),
	} {
		d, err := Open(t.Context(), Options{Path: write(t, "a.csv", content), Table: true})
		if err != nil || d.Fingerprint != want {
			t.Errorf("%s: another result, or %v", name, err)
		}
	}
}

func TestSpellingsOfANumberAreOneClass(t *testing.T) {
	rows := "x,label\n1,b\n2,b\n3,a\n4,a\n5,3.0.\n6,3.0.\n7,3\n"
	if got := listed(open(t, Options{Path: write(t, "a.csv", rows), Table: true, Whole: true})); got != "b[1] b[2] a[3] a[4] 3[5] 3[6] 3[7]" {
		t.Errorf("got %s", got)
	}
}

func TestTablesOutsideTheSplitAreNamed(t *testing.T) {
	dir := write(t, "train.csv", flowers, "test.csv", flowers, "more.csv", flowers)
	notes(t, open(t, Options{Path: dir, Table: true}), "not read: "+filepath.Join(dir, "more.csv"))
}

func TestBadCSV(t *testing.T) {
	for content, want := range map[string]string{
		flowers + "1,2\n":                                "line 6: it has 2 of 3 cells",
		flowers + "1,2,5,rose\n":                         "line 6: it has 4 cells",
		flowers + "1,2,ros\xe9\n":                        "line 6: the text is not UTF-8",
		"a,label\n1,0\n2,1\n3,1\n4,Total\n":              `line 5: the label is "Total"`,
		"a;label\n1.234;0\n987;1\n":                      `line 2: in column "a", "1.234" could be 1.234 or 1234`,
		"a,label\n\"1,234\",0\n987,1\n":                  "could be 1.234 or 1234",
		"0,1.5,1\n1,2.5,0\n1,3.5,1\n":                    "could be column 1 or column 3; name it with --label",
		"a,b\n1.5,2.5\n3.5,4.5\n":                        "only for 'swarm predict'",
		"a,label\n1,x\n2,x\n":                            "needs two or more",
		"a,label\n1,x\n":                                 "too short",
		"a,label\n1,\n2,NA\n":                            "is empty in every row",
		"id,label\n1,x\n2,y\n3,x\n":                      "no column of inputs",
		"a,label\n":                                      "no rows of data",
		"It was a dark night.\nThen, it rained.\n":       "no rows of data",
		"@relation r\n@attribute a real\n@data\n{0 1}\n": "sparse",
	} {
		refuses(t, Options{Path: write(t, "t.csv", content), Table: true}, "t.csv", want)
	}
	refuses(t, Options{Path: write(t, "t.csv", strings.Repeat("1,", sampleBytes)), Table: true}, "longer than 1 MiB")
	refuses(t, Options{Path: write(t, "t.csv", flowers), Table: true, Label: "colour"}, `no column "colour"`, `"length", "mass", "kind"`)
}

// pictures writes 8x8 pictures sorted by class, with dark corners or none.
func pictures(header string, labelAt int, dark bool) string {
	random, text := rand.New(rand.NewPCG(1, 1)), header
	for i := range 300 {
		var cells []string
		for j := range 64 {
			if cells = append(cells, fmt.Sprint(random.IntN(256))); dark && (j == 0 || j == 63) {
				cells[j] = fmt.Sprint(i / 295)
			}
		}
		if labelAt >= 0 {
			cells = slices.Insert(cells, labelAt, fmt.Sprint(i/25))
		}
		text += strings.Join(cells, ",") + "\n"
	}
	return text
}

func series(format string, from, n int) string {
	var names []string
	for i := range n {
		names = append(names, fmt.Sprintf(format, from+i))
	}
	return strings.Join(names, ",")
}

func TestLabelIsFoundAmongPixels(t *testing.T) {
	for _, dark := range []bool{false, true} {
		want := open(t, Options{Path: write(t, "a.csv", pictures("", 0, dark)), Table: true, Label: "1"})
		if want.Format != (records.Format{Inputs: 64, Classes: 12}) || len(want.Mean) != 1 || want.Classes[11] != "11" {
			t.Fatalf("got %+v with %d means and classes %v", want.Format, len(want.Mean), want.Classes)
		}
		if want.Eval.Len() != 30 || slices.Min(want.Baseline.Counts) != 2 {
			t.Errorf("the held-out rows of each class are %v", want.Baseline.Counts)
		}
		for i, content := range []string{
			pictures("", 0, dark),
			pictures("", 64, dark),
			pictures("label,"+series("pixel%d", 0, 64)+"\n", 0, dark),
			pictures("label,"+series("%d", 1, 64)+"\n", 0, dark),
			pictures("digit,"+series("1x%d", 1, 64)+"\n", 0, dark),
			pictures(series("%d", 0, 65)+"\n", 64, dark),
			pictures(series("V%d", 1, 65)+"\n", 64, dark),
		} {
			if d, err := Open(t.Context(), Options{Path: write(t, "a.csv", content), Table: true}); err != nil || d.Fingerprint != want.Fingerprint {
				t.Errorf("layout %d: another result, or %v", i, err)
			}
		}
		for _, header := range []string{"", series("pixel%d", 0, 64) + "\n"} {
			bare := pictures(header, -1, dark)
			refuses(t, Options{Path: write(t, "a.csv", bare), Table: true}, "swarm predict")
			kaggle := open(t, Options{Path: write(t, "train.csv", pictures("", 0, dark), "test.csv", bare, "sample_submission.csv", "Id,Label\n1,0\n"), Table: true})
			if notes(t, kaggle, "test.csv has no labels"); kaggle.Fingerprint != want.Fingerprint {
				t.Error("an unlabelled test file changed the data")
			}
		}
	}
}

func TestReadingForATrainedModel(t *testing.T) {
	options := func(content string, unlabelled bool) Options {
		return Options{Path: write(t, "a.csv", content), Table: true, Whole: true, Unlabelled: unlabelled,
			Inputs: 2, Label: "kind", Columns: []string{"length", "mass"}, Classes: []string{"rose", "iris"}}
	}
	for _, content := range []string{"id,Kind,MASS,length\n7,Iris,2,1\n", "mass,length,answer\n2,1,iris\n", "1,2,iris", "iris,1,2"} {
		if got := listed(open(t, options(content, false))); got != "iris[1 2]" {
			t.Errorf("%q gives %s", content, got)
		}
	}
	for _, content := range []string{"mass,length\n2,1\n", "length,mass,kind\n1,2,\n", "length,mass,kind\n1,2,oak\n", "1,2", "1,2,iris"} {
		if got := listed(open(t, options(content, true))); got != "rose[1 2]" {
			t.Errorf("%q gives %s without labels", content, got)
		}
	}
	refuses(t, options("length,mass\n1,2\n", false), "only for 'swarm predict'")
	refuses(t, options("1,2,oak\n", false), `line 1: the model has no class "oak"`)
	refuses(t, options("length,weight\n1,2\n", true), `no column "mass"`)
	refuses(t, options("1,2,3,4,5\n", true), "the model takes 2")
}

func idx(magic, data string, dimensions ...uint32) string {
	return magic + string(must(binary.Append(nil, binary.BigEndian, dimensions))) + data
}

func TestIDX(t *testing.T) {
	images, labels := idx(idxImages, "\x00\x02\x00\x02", 2, 1, 2), idx(idxLabels, "\x0a\x02", 2)
	dir := write(t, "train-images-idx3-ubyte", images, "train-images-idx3-ubyte.gz", gzipped(images), "train-labels.idx1-ubyte", labels,
		"t10k-images.idx3-ubyte", idx(idxImages, "\xff\x09", 1, 1, 2), "t10k-labels-idx1-ubyte.gz", gzipped(idx(idxLabels, "\x0a", 1)), "README", "about")
	for _, path := range []string{dir, filepath.Join(dir, "train-images-idx3-ubyte.gz")} {
		d := open(t, Options{Path: path, Table: true})
		if got := fmt.Sprint(d.Classes, d.Mean, d.Std, d.Train.Len(), " ", listed(d)); got != "[2 10] [1] [1] 2 10[255 9]" || !must(IsTable(t.Context(), path)) {
			t.Errorf("got %s", got)
		}
	}
	if got := listed(open(t, Options{Path: dir, Table: true, Whole: true})); got != "10[255 9]" {
		t.Errorf("a folder is evaluated on %s", got)
	}
	for _, c := range [][3]string{
		{images[:19], labels, "ends after 1 of its 2 images"},
		{images[:9], labels, "inside its IDX header"},
		{images, labels[:9], "should hold 2 labels"},
		{images, idx(idxLabels, "a", 1), "its labels file has 1"},
		{images, "", "has no labels"},
		{idx(idxImages, "", math.MaxUint32, math.MaxUint32, math.MaxUint32), labels, "held in memory"},
	} {
		refuses(t, Options{Path: write(t, "images", c[0], "labels", c[1]), Table: true}, c[2])
	}
}

func TestFashion(t *testing.T) {
	if testing.Short() {
		t.Skip("reads 55 MB")
	}
	d := open(t, Options{Path: testenv.Fashion(t), Table: true})
	got := fmt.Sprintf("%d %d %v %.4f %.4f %d", d.Train.Len(), d.Eval.Len(), d.Format, d.Mean[0]/255, d.Std[0]/255, sample(d, d.Eval, 0).Label)
	if want := fmt.Sprint(60000, 10000, records.Format{Inputs: 784, Classes: 10}, " 0.2860 0.3530 9"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
