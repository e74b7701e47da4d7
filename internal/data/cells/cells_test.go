package cells

import (
	"errors"
	"math"
	"testing"
	"time"
)

func TestAmounts(t *testing.T) {
	for cell, want := range map[string]float64{"$1,234.5": 1234.5, "-£3": -3, "(4.5)": -4.5, "12,5 €": 12.5, "45%": 0.45, "'7": 7, "−2": -2, "１.５": 1.5} {
		if got, err := new(Notation).Amount(cell); err != nil || got != want {
			t.Errorf("%s gives %v, %v", cell, got, err)
		}
	}
	for _, cell := range []string{"$", "%", "()", "1e39", "inf", "3 kg", "1-2"} {
		if got, err := new(Notation).Amount(cell); !errors.Is(err, ErrNotNumber) {
			t.Errorf("%s gives %v, %v", cell, got, err)
		}
	}
}

func TestDates(t *testing.T) {
	const both = DayFirst | MonthFirst
	for _, c := range []struct {
		cell, want string
		fits       Order
	}{
		{"2024-02-01", "2024-02-01 00:00:00", both},
		{"2024/2/1 13:05", "2024-02-01 13:05:00", both},
		{"2024-02-01T13:05:09.25+02:00", "2024-02-01 13:05:09", both},
		{"01.02.2024", "2024-02-01 00:00:00", both},
		{"2/13/24 1:05 pm", "2024-02-13 13:05:00", MonthFirst},
		{"13-2-2024", "2024-02-13 00:00:00", DayFirst},
		{"February 1, 2024", "2024-02-01 00:00:00", both},
		{"1-FEB-24", "2024-02-01 00:00:00", both},
		{"13:05", "1970-01-01 13:05:00", both},
		{cell: "30/2/2024"}, {cell: "2024.1"}, {cell: "10-14"}, {cell: "25:00"}, {cell: "1.2.3"},
	} {
		if date, fits := Date(c.cell, DayFirst); fits != c.fits || fits != 0 && date.Format(time.DateTime) != c.want {
			t.Errorf("%s gives %v, in the orders %b", c.cell, date, fits)
		}
	}
}

func FuzzCell(f *testing.F) {
	for _, cell := range []string{"($1,234.5)", "12 kg", "1/2/2024 3:04 PM"} {
		f.Add(cell)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		if x, err := new(Notation).Amount(cell); err == nil && !(math.Abs(x) <= math.MaxFloat32) {
			t.Fatalf("got %v", x)
		}
		_, fits := Date(cell, DayFirst)
		if _, other := Date(cell, MonthFirst); other != fits {
			t.Fatalf("the orders that fit are %b or %b, by which is preferred", fits, other)
		}
		if number, _ := CutUnit(cell); number != cell[:len(number)] {
			t.Fatalf("%q is not the start", number)
		}
	})
}
