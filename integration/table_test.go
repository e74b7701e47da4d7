package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// priceTable has a gap, a category, and a label that is a quantity.
func priceTable(tb testing.TB) string {
	table := "id,height,glaze,price\n0,,ash,1800\n"
	for i := 1; i < 300; i++ {
		table += fmt.Sprintf("%d,%d,%s,%d\n", i, i*7%40, []string{"ash", "salt"}[i%3%2], 1000+40*(i*7%40)+500*(i%3%2))
	}
	return tempFileWith(tb, "prices.csv", table)
}

func TestARegressionFromASpreadsheet(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	said := today(t).output(t, "", "local", "--data", priceTable(t), "--label", "price", "--width", "32", "--out", out)
	if s := readSummary(t, out); s.EvalRMSE == nil || *s.EvalRMSE > 25 || s.Warnings != nil || !strings.Contains(said, "always answering the mean") {
		t.Errorf("the run ends as %+v, and says:\n%s", s, said)
	}
}

func TestAModelNoBetterThanItsBaselineSaysSo(t *testing.T) {
	t.Parallel()
	table := "a,label\n"
	for i := range 400 {
		table += fmt.Sprintf("%d,%s\n", i/5%7, []string{"rare", "usual", "usual", "usual", "usual"}[i%5])
	}
	s := readSummary(t, today(t).local(t, "--data", tempFileWith(t, "a.csv", table), "--steps", "60"))
	if len(s.Warnings) == 0 || !strings.Contains(s.Warnings[0], `always answering "usual" gets 80.0%`) {
		t.Errorf("the warnings are %q", s.Warnings)
	}
}

// A release's worker would take a quantity's bytes for a class. It can train on any other new table.
func TestReleaseWorkersRefuseOnlyRegressions(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		job := slices.Concat(repeatable, []string{"--data", priceTable(t), "--steps", "5"})
		r := now.coordinator(t, t.TempDir(), append(job, "--label", "price")...)
		if said := old.start(t, r.workerArgs("old")...).fails(); !strings.Contains(said, "at least 2 classes") || stepsDone(r.out) > 0 {
			t.Errorf("the worker says %s", said)
		}
		got, want := t.TempDir(), t.TempDir()
		job = append(job, "--label", "glaze")
		crossing{now, []version{old}}.train(t, got, job)
		crossing{now, []version{now}}.train(t, want, job)
		wantLosses(t, got, want, 0)
	})
}

// A release dropped columns of words, made classes of prices, and held out the last rows.
func TestReleaseRunsKeepTheirReadingOfTables(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		table := strings.Replace(string(readFile(t, priceTable(t))), "0,,ash", "0,5,ash", 1)
		job := slices.Concat(repeatable, []string{"--data", tempFileWith(t, "a.csv", table), "--label", "price", "--width", "16", "--steps", "3"})
		want := t.TempDir()
		crossing{old, []version{old}}.train(t, want, job)
		got := copyOfFolder(t, want)
		job = append(job, "--steps", "6")
		crossing{old, []version{old}}.train(t, want, job)
		crossing{now, []version{now}}.train(t, got, job)
		wantLosses(t, got, want, 0)
	})
}
