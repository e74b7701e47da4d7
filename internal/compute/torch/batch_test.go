package torch

import (
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
)

func TestSplit(t *testing.T) {
	for n := 1; n <= 30; n++ {
		batch := make(engine.Batch, n)
		for i := range batch {
			batch[i].Number = int64(i)
		}
		for least := 1; least <= min(2, n); least++ {
			for limit := least; limit <= n+1; limit++ {
				parts := split([]engine.Batch{batch}, limit, least)
				if !slices.EqualFunc(slices.Concat(parts...), batch, func(a, b engine.Sample) bool { return a.Number == b.Number }) {
					t.Fatalf("%d samples within %d: the parts do not make the whole", n, limit)
				}
				allowed := limit
				if limit == least && n%least != 0 {
					allowed++ // the odd one out may not be left alone
				}
				for _, part := range parts {
					if len(part) < least || len(part) > allowed || len(part) < largest(parts)-1 {
						t.Fatalf("%d samples, from %d to %d each: a part has %d", n, least, limit, len(part))
					}
				}
			}
		}
	}
}
