package plan

import "testing"

// rates gives each text's rate as a report writes it, or "" if it is refused.
var rates = map[string]string{
	"20mbit": "20 Mbit/s", "20Mbit/s": "20 Mbit/s", " 20 Mbps": "20 Mbit/s", "20Mb/s": "20 Mbit/s", "2.5gbit": "2.5 Gbit/s",
	"500kbit": "500 kbit/s", "1000bit": "1 kbit/s", "1000gbit": "1 Tbit/s",
	"": "", "20": "", "20MB/s": "", "20MBps": "", "-1mbit": "", "0mbit": "", "999bit": "", "1001gbit": "", "1.2.3mbit": "", "NaNmbit": "",
}

func TestParseLink(t *testing.T) {
	for text, want := range rates {
		got := ""
		if link, err := ParseLink(text); err == nil {
			got = rateOf(link.Down)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzParseLink(f *testing.F) {
	for text := range rates {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		link, err := ParseLink(text)
		if err == nil && !(link.Up == link.Down && link.Down >= linkOf(minRate).Down && link.Down <= linkOf(maxRate).Down) {
			t.Errorf("%+v is out of bounds", link)
		}
	})
}
