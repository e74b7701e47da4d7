package dataset

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/schema"
)

// tableOf writes a header, and n rows.
func tableOf(header string, n int, row func(i int) string) string {
	lines := []string{header}
	for i := range n {
		lines = append(lines, row(i))
	}
	return strings.TrimPrefix(strings.Join(lines, "\n")+"\n", "\n")
}

func pick(i int, values ...string) string { return values[i%len(values)] }

// noise returns a number below n that does not follow i.
func noise(i, n int) int { return int(mix(uint64(i)) % uint64(n)) }

func kinds(d *Data) string {
	var list []string
	for _, c := range d.Schema {
		list = append(list, string(c.Kind))
	}
	return strings.Join(list, " ")
}

func TestKindsOfColumn(t *testing.T) {
	for name, c := range map[string]struct {
		cell   func(i int) string
		kind   schema.Kind
		inputs int
		says   string
	}{
		"gaps":     {func(i int) string { return pick(i, "", "1.5", "NA", "7", "?", "-") }, schema.Number, 2, `80 in column "gaps"`},
		"one gap":  {func(i int) string { return strings.Repeat(fmt.Sprint(i%7), min(i, 1)) }, schema.Number, 1, `1 in column "one gap"`},
		"typo":     {func(i int) string { return strings.Replace(fmt.Sprint(i*3), "120", "12O", 1) }, schema.Number, 1, `"12O" on line 42`},
		"outlier":  {func(i int) string { return strings.Replace(fmt.Sprint("1.", i+100), "1.150", "1150", 1) }, schema.Number, 1, `"1150" on line 52 is far`},
		"weight":   {func(i int) string { return fmt.Sprint(noise(i, 50), " kg") }, schema.Number, 1, `before "kg"`},
		"year":     {func(i int) string { return fmt.Sprint(1900 + i) }, schema.Number, 1, "a number"},
		"dried":    {func(i int) string { return pick(i, "True", "FALSE", "yes", "0", "n") }, schema.Boolean, 1, "true or false"},
		"letters":  {func(i int) string { return pick(i, "t", "f", "n") }, schema.Category, 3, "3 categories"},
		"phone":    {func(i int) string { return pick(i, "yes", "none") }, schema.Category, 2, "2 categories"},
		"glaze":    {func(i int) string { return pick(i, "ash", "Ash", "salt", "None", "") }, schema.Category, 4, `"Ash" on line 3 is read as "ash"`},
		"colour":   {func(i int) string { return pick(min(i, 1)*(1+i%2), "yelolw", "yellow", "blue") }, schema.Category, 3, `"yelolw" on line 2 may be a slip for "yellow"`},
		"doors":    {func(i int) string { return pick(i, "2", "4", "many") }, schema.Category, 3, "3 categories"},
		"shop_id":  {func(i int) string { return pick(i, "17", "4", "90") }, schema.Category, 3, "3 categories"},
		"ZIP code": {func(i int) string { return pick(i, "02139", "10001", "94110") }, schema.Category, 3, "3 categories"},
		"fired":    {func(i int) string { return fmt.Sprintf("%d/%d/2024", i%28+1, i%12+1) }, schema.Date, 6, "a date"},
		"doubtful": {func(i int) string { return fmt.Sprintf("%d/2/2024 13:%02d", i%12+1, i%60) }, schema.Date, 8, "NAME=date-dmy"},
		"sold":     {func(i int) string { return fmt.Sprintf("19%d%02d%02d", 50+i/3, i%12+1, i%28+1) }, schema.Date, 6, "a date"},
		"cents":    {func(i int) string { return fmt.Sprint(19_500_101 + noise(i, 500_000)) }, schema.Number, 1, "a number"},
		"n":        {func(i int) string { return fmt.Sprint(i + 1) }, schema.Ignored, 0, "numbers the rows"},
		"UserID":   {func(i int) string { return fmt.Sprint(noise(i, 1e6)) }, schema.Ignored, 0, "identifiers"},
		"name":     {func(i int) string { return fmt.Sprintf(`"Pot, no. %d"`, noise(i, 1000)) }, schema.Ignored, 0, "free text"},
		"site":     {func(int) string { return "north" }, schema.Ignored, 0, "one value"},
	} {
		content := tableOf("x,"+name+",label", 120, func(i int) string { return fmt.Sprint(noise(i, 9), ",", c.cell(i), ",", pick(i/7, "a", "b")) })
		d := open(t, Options{Path: write(t, "a.csv", content), Table: true, EvalPath: write(t, "b.csv", content)})
		if d.Schema[1].Kind != c.kind || d.Format.Inputs != 1+c.inputs || d.Train.Len() != 120 {
			t.Errorf("%s is %+v, with %d inputs and %d rows", name, d.Schema[1], d.Format.Inputs-1, d.Train.Len())
		}
		notes(t, d, c.says)
	}
}

func TestColumnsFlag(t *testing.T) {
	o := Options{Table: true, Path: write(t, "a.csv", tableOf("id,size,kiln,label", 20, func(i int) string { return fmt.Sprint(i, ",", i%3, ",", i%4, ",", i%2) }))}
	o.Kinds = []string{"ID=number", "size=category", "3=ignore"}
	if got := kinds(open(t, o)); got != "number category ignore label" {
		t.Errorf("got %s", got)
	}
	for flag, want := range map[string]string{"size": "NAME=KIND", "shape=number": "no such column", "label=number": "--task"} {
		o.Kinds = []string{flag}
		refuses(t, o, want)
	}
}

func TestLayoutsOfWords(t *testing.T) {
	row := func(i int) string {
		return pick(i, "low", "5 or more") + "," + pick(i/2, "x", "?", "z") + "," + pick(i/3, "good", "bad")
	}
	want := open(t, Options{Path: write(t, "a.csv", tableOf("price,shape,verdict", 40, row)), Table: true, Label: "verdict"})
	if kinds(want) != "category category label" || want.Train.Len() != 36 {
		t.Fatalf("got %s, and %d rows", kinds(want), want.Train.Len())
	}
	for _, content := range []string{tableOf("", 40, row), strings.ReplaceAll(tableOf("Survey\n\np,s,v", 40, row), ",", ";")} {
		path := write(t, "cars.data", content)
		if d := open(t, Options{Path: path, Table: true, Label: "3"}); d.Fingerprint != want.Fingerprint || !LooksLikeTable(t.Context(), path) {
			t.Errorf("%.40q gives other rows, or is taken for text", content)
		}
	}
	for name, content := range map[string]string{
		"poem.txt": tableOf("", 40, row), "log.txt": tableOf("", 40, func(i int) string { return fmt.Sprint("In ", i, " days, it rained", strings.Repeat(" more", i%3)) }),
	} {
		if LooksLikeTable(t.Context(), write(t, name, content)) {
			t.Errorf("%s is taken for a table", name)
		}
	}
	sparse := "a,b,c,d,label\n,NA,NA,,x\n" + tableOf("", 20, func(i int) string { return fmt.Sprint("1,2,3,", i%3, ",", pick(i, "x", "y")) })
	if d := open(t, Options{Path: write(t, "a.csv", sparse), Table: true, Whole: true}); d.Eval.Len() != 21 || d.Label != "label" {
		t.Errorf("with gaps in its first row, a table has %d rows and the label %q", d.Eval.Len(), d.Label)
	}
}

func TestTheNamesAreFoundAmongOtherRowsOfWords(t *testing.T) {
	const names = "mass,height,width,price"
	row := func(i int) string {
		return fmt.Sprint(noise(i, 9), ",", noise(i+50, 9), ",", noise(i+99, 9), ",", noise(-i, 900), ".5")
	}
	for _, header := range []string{
		names + "\ng,cm,cm,EUR", names + "\n(g),(cm),(mm),(EUR)", names + "\n,cm,cm,EUR", "pot,pot,pot,sale\n" + names,
		"pot,,,sale\n" + names + "\ng,cm,mm,EUR", "Pots,by weight,spring,draft\n\n" + names,
	} {
		path := write(t, "a.csv", tableOf(header, 30, row))
		for _, label := range []string{"price", "4"} {
			if d := open(t, Options{Path: path, Table: true, Whole: true, Label: label}); d.Schema[0].Name != "mass" || d.Eval.Len() != 30 {
				t.Errorf("under %q with the label %s, there are %d rows of %+v", header, label, d.Eval.Len(), d.Schema)
			}
		}
	}
}

func TestNumbersThatNameColumns(t *testing.T) {
	row := func(i int) string {
		return fmt.Sprint(pick(i, "north", "south"), ",", noise(i, 90), ",", noise(i+100, 90), ",", noise(i+200, 90), ",", noise(i+300, 90), ".5")
	}
	want := open(t, Options{Path: write(t, "a.csv", tableOf("site,a,b,c,d", 40, row)), Table: true, Label: "d"})
	for _, header := range []string{"site,1990,2000,2005,2006", "Yields\nsite,2024,2023,2022,2021", "site,900,903.3,906.7,910", "site,4000,3998,3996,3994"} {
		label := header[strings.LastIndex(header, ",")+1:]
		d := open(t, Options{Path: write(t, "a.csv", tableOf(header, 40, row)), Table: true, Label: label})
		if d.Label != label || d.Fingerprint != want.Fingerprint {
			t.Errorf("under %q, the label is %q, and there are %d training rows", header, d.Label, d.Train.Len())
		}
		notes(t, d, "taken as the names of columns")
	}
}

func TestNumbersInStepAreNotAlwaysAHeader(t *testing.T) {
	for first, row := range map[string]func(i int) string{
		"1990,1995,a": func(i int) string {
			return fmt.Sprint(1900+noise(i, 50), ",", 1950+noise(i, 70), ",", pick(i, "a", "b"))
		},
		"1,2,3,4,a": func(i int) string { return fmt.Sprint(2+i%4, ",", 3+i%3, ",", 4+i%2, ",5,", pick(i, "a", "b")) },
		"1,2,3,4,b": func(i int) string {
			return fmt.Sprint(100+i, ",", 200+2*i, ",", 300+3*i, ",", 400+4*i, ",", pick(i, "a", "b"))
		},
	} {
		o := Options{Path: write(t, "a.csv", tableOf(first, 30, row)), Table: true, Whole: true, Label: fmt.Sprint(strings.Count(first, ",") + 1)}
		if d := open(t, o); d.Eval.Len() != 31 {
			t.Errorf("%d of 31 rows are read when the first is %s", d.Eval.Len(), first)
		}
	}
}

func TestTheSuggestedFlagNamesItsOwnColumn(t *testing.T) {
	content := tableOf("0,1,2,3", 20, func(i int) string { return fmt.Sprint(noise(i, 5), ",", pick(i, "a", "b"), ",", i%3, ",", i%2) })
	o := Options{Path: write(t, "a.csv", content), Table: true, Label: "3"}
	notes(t, open(t, o), "--columns 0=category")
	o.Kinds = []string{"0=category"}
	if got := kinds(open(t, o)); got != "category category number label" {
		t.Errorf("got %s", got)
	}
}

func TestNamesInSingleQuotes(t *testing.T) {
	half := tableOf("'age'\t'vote'", 15, func(i int) string { return fmt.Sprint(20+noise(i, 60), "\t", i%2) })
	d := open(t, Options{Path: write(t, "a.csv", half+half), Table: true, Whole: true, Label: "vote"})
	if d.Label != "vote" || d.Schema[0].Name != "age" || d.Eval.Len() != 30 {
		t.Errorf("got %d rows of %+v", d.Eval.Len(), d.Schema)
	}
}

func TestALongNameIsShownAsCut(t *testing.T) {
	content := tableOf("How satisfied were you with the kiln?,label", 20, func(i int) string { return fmt.Sprint(i%5, ",", i%2) })
	notes(t, open(t, Options{Path: write(t, "a.csv", content), Table: true}), "How satisfied ...ith the kiln? ")
}

func TestTask(t *testing.T) {
	for name, c := range map[string]struct {
		label   func(i int) int
		task    string
		regress bool
	}{
		"price":   {label: func(i int) int { return noise(i, 5000) }, regress: true},
		"rings":   {label: func(i int) int { return 1 + noise(i, 15) + noise(-i, 15) }, regress: true},
		"letter":  {label: func(i int) int { return i % 26 }},
		"quality": {label: func(i int) int { return 3 + noise(i, 6) }},
		"class":   {label: func(i int) int { return 10 * noise(i, 40) }},
		"stars":   {label: func(i int) int { return noise(i, 5) }, task: Regress, regress: true},
		"code":    {label: func(i int) int { return noise(i, 99) * 7 }, task: Classify},
	} {
		content := tableOf("x,"+name, 400, func(i int) string { return fmt.Sprint(noise(i, 9), ",", c.label(i)) })
		if d := open(t, Options{Path: write(t, "a.csv", content), Table: true, Label: name, Task: c.task}); d.Format.Regression != c.regress || (d.Classes == nil) != c.regress {
			t.Errorf("%s gives %+v", name, d.Format)
		}
	}
}

func TestRowsWithoutALabelAreCounted(t *testing.T) {
	content := tableOf("x,price", 40, func(i int) string {
		return fmt.Sprint(i%7, ",", pick(min(i, 3), "", "NA", "1.5.0", fmt.Sprint("$", i, ".5")))
	})
	d := open(t, Options{Path: write(t, "a.csv", content), Table: true, Label: "price", Whole: true})
	notes(t, d, "is missing: 2 rows, the first on line 2")
	notes(t, d, "is not a number: 1 row, the first on line 4")
	if first := sample(d, d.Eval, 0).Target; d.Eval.Len() != 37 || first != 3.5 {
		t.Errorf("there are %d rows, and the first label is %v", d.Eval.Len(), first)
	}
}

func TestHeldOutRowsComeFromEveryClass(t *testing.T) {
	content := tableOf("x,label", 201, func(i int) string { return fmt.Sprint(1000+2*i, ",", pick(i/90+i/200, "bowl", "cup", "jug", "vase")) })
	o := Options{Path: write(t, "a.csv", content), Table: true}
	d := open(t, o)
	var held []int
	for number := range d.Eval.Len() {
		held = append(held, int(sample(d, d.Eval, number).Features[0]-1000)/2)
	}
	// These very rows are part of the checkpoint format.
	if want := []int{9, 11, 24, 25, 31, 33, 56, 68, 88, 100, 102, 105, 108, 116, 137, 144, 154, 169, 190, 197}; !slices.Equal(held, want) || !slices.Equal(d.Baseline.Counts, []int64{9, 9, 2, 0}) {
		t.Errorf("rows %#v are held out, of each class %v", held, d.Baseline.Counts)
	}
	notes(t, d, `one training row or none: "vase"`)

	first := must(OpenV1(t.Context(), o))
	defer first.Close()
	if !slices.Equal(first.Baseline.Counts, []int64{0, 0, 20, 1}) {
		t.Errorf("the first release's split has %v of each class", first.Baseline.Counts)
	}
}

func TestOnlyTrainingRowsAreLearntFrom(t *testing.T) {
	d := open(t, Options{Table: true, Path: write(t, "train.csv", "w,glaze,label\n1,ash,a\n3,salt,b\n,ash,a\n", "test.csv", "label,glaze,w\nb,tin,\na,ash,500\n")})
	if got := listed(d); got != "b[2 0 0] a[500 1 0]" || d.Mean[0] != 2 || d.Std[1] != 1 {
		t.Errorf("got %s, with means %v and deviations %v", got, d.Mean, d.Std)
	}
	notes(t, d, `"tin" on line 2`)
}

func TestNewRowsAreReadAlike(t *testing.T) {
	content := tableOf("id,w,glaze,fired,label", 30, func(i int) string {
		return fmt.Sprint(i, ",", i%5, ",", pick(i, "ash", "salt"), ",", i%28+1, "/2/2024,", pick(i, "a", "b"))
	})
	trained := open(t, Options{Path: write(t, "a.csv", content), Table: true})
	options := func(content string) Options {
		return Options{Path: write(t, "new.csv", content), Table: true, Whole: true, Unlabelled: true,
			Inputs: trained.Format.Inputs, Classes: trained.Classes, Schema: trained.Schema, Label: trained.Label}
	}
	want := listed(open(t, options("id,w,glaze,fired,label\n7,3,salt,1/2/2024,\n")))
	if !strings.HasPrefix(want, "a[3 0 1 19754 ") {
		t.Errorf("got %s", want)
	}
	for _, content := range []string{
		"Fired;extra;GLAZE;w\n1 Feb 2024;9;Salt;3,0\n", "w,glaze,fired\n3,salt,2024-02-01T00:00:00Z\n",
		"7,3,salt,01.02.2024,oak", "7,3,salt,1/2/24", "3,salt,1/2/2024",
	} {
		if got := listed(open(t, options(content))); got != want {
			t.Errorf("%q gives %s", content, got)
		}
	}
	if got := listed(open(t, options("w,glaze,fired\n3,salt,2/1/2024\n3,salt,2/13/2024\n"))); !strings.HasPrefix(got, want) {
		t.Errorf("dates with the month first give %s", got)
	}
	refuses(t, options("w,fired\n3,1/2/2024\n"), `no column "glaze"`)
	refuses(t, options("3,4\n"), "it has 2 columns")
}

func TestALargeTableIsNotHeldInMemory(t *testing.T) {
	const rows = 150_000
	var progress []int64
	content := tableOf("a,b,c,label", rows, func(i int) string { return fmt.Sprint(i%1000, ".5,", i%7, ",", pick(i, "p", "q", "r"), ",", i%2) })
	d := open(t, Options{Path: write(t, "a.csv", content), Table: true, Progress: func(done, _ int64) { progress = append(progress, done) }})
	if _, inMemory := d.open[0].(*corpus).body.(*bytes.Reader); inMemory || d.Train.Len() != rows*9/10 || len(progress) < 3 || !slices.IsSorted(progress) {
		t.Errorf("%d training rows, in memory: %v, after the progress %v", d.Train.Len(), inMemory, progress)
	}
	if last := sample(d, d.Train, d.Train.Len()-1); last.Features[0] < 990 || math.Abs(float64(d.Mean[0])-500) > 2 {
		t.Errorf("the last row is %v, and the means are %v", last.Features, d.Mean)
	}
}

func FuzzTable(f *testing.F) {
	f.Add(flowers)
	f.Add("id;day;ok;cost;label\n1;1/2/2024 3:04 PM;yes;$1,5;2.5\n2;;n;(3);7.5\n3;NA;;4 kg;1.5\nTotal;;;;9\n")
	f.Add("@relation r\n@attribute 'a b' real\n@attribute class {x,y}\n@data\n1,'x'\n?,y\n2,x\n")
	f.Fuzz(func(t *testing.T, content string) {
		o := Options{Path: write(t, "a.csv", content), Table: true}
		d, err := Open(t.Context(), o)
		if err != nil || d.Schema == nil {
			return
		}
		if err := d.Schema.Validate(d.Format.Inputs); err != nil {
			t.Fatal(err)
		}
		o.Whole, o.Unlabelled, o.Inputs, o.Classes, o.Schema = true, true, d.Format.Inputs, d.Classes, d.Schema
		if again, err := Open(t.Context(), o); err == nil && again.Eval.Len() < d.Train.Len()+d.Eval.Len() {
			t.Fatalf("%d rows were learnt from or held out, and %d are predicted", d.Train.Len()+d.Eval.Len(), again.Eval.Len())
		}
	})
}

func TestAnOpenQuoteIsNamed(t *testing.T) {
	content := tableOf("label,x,note", 30, func(i int) string { return fmt.Sprint(pick(i, "a", "b"), ",", i%7, ",", pick(i/20, "fine", `"odd`)) })
	notes(t, open(t, Options{Path: write(t, "a.csv", content), Table: true}), "not closed: 1 row, the first on line 22")
}
