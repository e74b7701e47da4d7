package fingerprint

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
)

func measured() *Script {
	return &Script{Classes: 10, Method: 1, Source: "abc", Probes: []Probe{
		{Loss, "training", []Reading{{[2]float64{2.3, 0}, 0.001}}},
		{TrainSamples, "0", []Reading{{[2]float64{1, 2}, 0.01}, {[2]float64{3, 4}, 0.01}}},
	}}
}

func TestCompare(t *testing.T) {
	for name, c := range map[string]struct {
		change            func(*Script)
		difference, doubt string
	}{
		"rounding":             {change: func(s *Script) { s.Probes[1].Readings[1].Values[0] += 0.005 }},
		"coarser arithmetic":   {change: func(s *Script) { s.Probes[0].Readings[0] = Reading{[2]float64{2.35, 0}, 0.1} }},
		"a slower machine":     {change: func(s *Script) { s.Probes[1].Readings = s.Probes[1].Readings[:1] }},
		"other random numbers": {change: func(s *Script) { s.Probes[0] = Probe{Loss, "training 1f", []Reading{{}}} }},
		"nothing measured":     {change: func(s *Script) { s.Classes, s.Probes = 0, nil }},
		"other code":           {change: func(s *Script) { s.Source = "abd" }, doubt: "code differs"},
		"another method":       {change: func(s *Script) { s.Method, s.Probes[0].Readings[0].Values[0] = 2, 9 }, doubt: "another version"},
		"other classes":        {change: func(s *Script) { s.Classes = 9 }, difference: "classes"},
		"another loss":         {change: func(s *Script) { s.Source, s.Probes[0].Readings[0].Values[0] = "abd", 2.31 }, difference: "loss"},
		"other samples, and so another loss": {
			change: func(s *Script) { s.Probes[0].Readings[0].Values[0], s.Probes[1].Readings[1].Values[1] = 9, 9 }, difference: "training samples",
		},
		"NaN":               {change: func(s *Script) { s.Probes[0].Readings[0].Values[1] = math.NaN() }, difference: "malformed"},
		"endless slack":     {change: func(s *Script) { s.Probes[0].Readings[0].Slack = math.Inf(1) }, difference: "malformed"},
		"negative slack":    {change: func(s *Script) { s.Probes[0].Readings[0].Slack = -1 }, difference: "malformed"},
		"negative classes":  {change: func(s *Script) { s.Classes = -1 }, difference: "malformed"},
		"too many probes":   {change: func(s *Script) { s.Probes = make([]Probe, maxProbes+1) }, difference: "malformed"},
		"too many readings": {change: func(s *Script) { s.Probes[0].Readings = make([]Reading, maxReadings+1) }, difference: "malformed"},
		"a long name":       {change: func(s *Script) { s.Probes[0].Name = strings.Repeat("x", maxText) }, difference: "malformed"},
	} {
		other := measured()
		c.change(other)
		says := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		for _, pair := range [][2]*Script{{measured(), other}, {other, measured()}} {
			if difference, doubt := pair[0].Compare(pair[1]); !says(difference, c.difference) || !says(doubt, c.doubt) {
				t.Errorf("%s: got difference %q and doubt %q, want %q and %q", name, difference, doubt, c.difference, c.doubt)
			}
		}
	}
	if difference, doubt := measured().Compare(nil); difference != "" || doubt == "" {
		t.Errorf("no fingerprint gives difference %q and doubt %q", difference, doubt)
	}
}

func FuzzCompare(f *testing.F) {
	seed, _ := json.Marshal(measured())
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var s *Script
		if json.Unmarshal(data, &s) != nil {
			return
		}
		one, _ := s.Compare(measured())
		other, _ := measured().Compare(s)
		if one != other || s.Validate() != nil && one == "" {
			t.Errorf("the differences are %q and %q, and Validate says %v", one, other, s.Validate())
		}
	})
}
