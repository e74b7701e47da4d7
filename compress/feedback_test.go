package compress

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func TestFeedbackCarriesTheKeptShare(t *testing.T) {
	var e Encoder
	f := NewFeedback(6, 0.5)
	send := func(offset int, values, want []float32) {
		t.Helper()
		piece, err := f.Append(&e, nil, Codec{Kind: TopK}, offset, values, 1)
		if err != nil {
			t.Fatal(err)
		}
		if got := decoded(t, piece, len(values)); !slices.Equal(got, want) {
			t.Fatalf("sent %v, want %v", got, want)
		}
	}
	zeros := make([]float32, 3)

	send(3, []float32{8, -4, 2}, []float32{8, 0, 0})
	f.Commit()
	send(0, zeros, zeros)
	send(3, []float32{100, 50, 50}, []float32{100, 0, 0})
	f.Discard()
	if _, err := f.Append(&e, nil, Codec{Kind: TopK}, 3, []float32{1, nan, 1}, 1); !errors.Is(err, ErrNotFinite) {
		t.Fatalf("NaN gave %v", err)
	}
	f.Commit() // neither of the last two pieces may leave a trace
	send(3, zeros, []float32{0, -2, 0})
	f.Commit()
	send(3, zeros, []float32{0, 0, 0.5})

	for _, offset := range []int{-1, 4} {
		if _, err := f.Append(&e, nil, Codec{}, offset, zeros, 1); err == nil {
			t.Errorf("offset %d was accepted", offset)
		}
	}
}

// With the whole residual kept, what was sent follows what was given to within
// a few rounds' worth, however many rounds pass.
func TestFeedbackLosesNothing(t *testing.T) {
	const n, rounds = 600, 300
	eachCodec(t, func(t *testing.T, c Codec) {
		var e Encoder
		f, given, sent := NewFeedback(n, 1), make([]float32, n), make([]float32, n)
		for round := range uint64(rounds) {
			values := bell(n, 1, round)
			for i := range values {
				values[i]++
				given[i] += values[i]
			}
			piece, err := f.Append(&e, nil, c, 0, values, round)
			if err := errors.Join(err, new(Decoder).Add(sent, piece)); err != nil {
				t.Fatal(err)
			}
			f.Commit()
		}
		allowed := 4.0
		if c.Kind == TopK {
			allowed = max(allowed, float64(n/c.keep(n))) // a value's wait for its turn
		}
		if lag := distance(given, sent) / norm(given) * rounds; lag > allowed {
			t.Errorf("%.1f rounds' worth is unsent", lag)
		}
	})
}

func TestFeedbackThatKeepsNothingIsAppend(t *testing.T) {
	eachCodec(t, func(t *testing.T, c Codec) {
		values := bell(700, 1, 1)
		got, err := NewFeedback(700, 0).Append(new(Encoder), nil, c, 0, values, 5)
		if err != nil || !bytes.Equal(got, encoded(t, c, values, 5)) {
			t.Errorf("the bytes differ: %v", err)
		}
	})
}

func TestFeedbackGoesOutWithOneGradientOfARound(t *testing.T) {
	var e Encoder
	f := NewFeedback(3, 0.5)
	var sent [][]float32
	send := func(how func(*Encoder, []byte, Codec, int, []float32, uint64) ([]byte, error), kind Kind, values ...float32) {
		piece, err := how(&e, nil, Codec{Kind: kind}, 0, values, 1)
		if err != nil {
			t.Fatal(err)
		}
		sent = append(sent, decoded(t, piece, 3))
	}
	send(f.Append, TopK, 8, 4, 2)
	send(f.AppendAlone, TopK, 1, 2, 4) // on top of what is staged
	f.Commit()
	send(f.AppendAlone, TopK, 1, 4, 2) // on top of the residual
	f.Commit()
	send(f.Append, None, 0, 0, 0)
	f.Reset()
	send(f.Append, None, 0, 0, 0)
	if want := [][]float32{{8, 0, 0}, {0, 0, 4}, {0, 4, 0}, {1, 3, 2}, {0, 0, 0}}; !slices.EqualFunc(sent, want, slices.Equal) {
		t.Errorf("sent %v, want %v", sent, want)
	}
}
