package job

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/chat"
)

// A base model often has tokens for chats that it has never seen. Their rows of the output head
// are alike, so the model can give none of them more than an equal share. Adapters leave the
// head as it is, and so cannot teach it to end a turn with one.
const (
	sameRowDistance = 0.05 // Rows are alike within this share of their length.
	maxRowsCompared = 1024
)

// needsEOS reports whether ChatML, which a model with no template gets, would end its turns
// with a token that adapters cannot learn.
func (j *Job) needsEOS() (bool, error) {
	if j.Spec.Llama == nil || j.tokenizer.ChatTemplate() != "" {
		return false, nil
	}
	_, twins, err := j.endOfTurnTwins()
	return twins > 0, err
}

// untrainedEnd returns a warning if adapters cannot learn the token that ends an answer.
func (j *Job) untrainedEnd() ([]string, error) {
	if !j.data.Chats {
		return nil, nil
	}
	end, twins, err := j.endOfTurnTwins()
	if twins == 0 || err != nil {
		return nil, err
	}
	return []string{fmt.Sprintf("%q ends each answer, but this model was never trained on it: its weights are those of %d other unused tokens. "+
		"Adapters cannot change them, so the tuned model may not stop. Start from the instruct model, or leave out --lora-rank", end.Text, twins)}, nil
}

// endOfTurnTwins counts the special and spare tokens that a frozen head cannot tell from the end of a turn.
func (j *Job) endOfTurnTwins() (end chat.EndOfTurn, twins int, err error) {
	head, found := j.frozenHead()
	if !found {
		return end, 0, nil
	}
	template, err := chat.New(j.tokenizer)
	if err != nil {
		return end, 0, err
	}
	defer template.Close()
	end = template.EndOfTurn()
	if end.ID < 0 || int(end.ID) >= head.rows {
		return end, 0, nil
	}
	row, err := head.row(int(end.ID))
	for id, compared := 0, 0; id < head.rows && compared < maxRowsCompared && err == nil; id++ {
		if id == int(end.ID) || id < j.tokenizer.VocabSize() && !j.tokenizer.IsSpecial(int32(id)) {
			continue
		}
		compared++
		var other []float64
		other, err = head.row(id)
		if areAlike(row, other) {
			twins++
		}
	}
	return end, twins, err
}

func areAlike(a, b []float64) bool {
	var distance, length float64
	for i := range a {
		distance += (a[i] - b[i]) * (a[i] - b[i])
		length += a[i] * a[i]
	}
	return math.Sqrt(distance) <= sameRowDistance*math.Sqrt(length)
}

// A frozenMatrix is a tensor of rows x columns among the frozen weights.
type frozenMatrix struct {
	frozen        io.ReaderAt
	start         int64
	rows, columns int
	dtype         engine.DType
}

// frozenHead returns the output head, which is the embedding where the two are tied.
func (j *Job) frozenHead() (m frozenMatrix, found bool) {
	if j.Spec.Llama.LoRA == nil {
		return m, false
	}
	layout := j.Spec.Layout()
	m.frozen, _ = j.Frozen()
	for _, name := range []string{"lm_head.weight", "model.embed_tokens.weight"} {
		if i := slices.IndexFunc(layout, func(t engine.Tensor) bool { return t.Name == name && t.Role == engine.Frozen }); i >= 0 {
			m.start, m.rows, m.columns, m.dtype = int64(layout.Spans()[i].Start), layout[i].Shape[0], layout[i].Shape[1], layout[i].DType
			return m, true
		}
	}
	return m, false
}

func (m frozenMatrix) row(i int) ([]float64, error) {
	stored := make([]byte, m.columns*m.dtype.Size())
	_, err := io.ReadFull(io.NewSectionReader(m.frozen, m.start+int64(i)*int64(len(stored)), int64(len(stored))), stored)
	row := make([]float64, m.columns)
	for k := range row {
		switch m.dtype {
		case engine.BF16:
			row[k] = float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(stored[2*k:])) << 16))
		case engine.F16:
			row[k] = float64(float16.Frombits(binary.LittleEndian.Uint16(stored[2*k:])).Float32())
		default:
			row[k] = float64(math.Float32frombits(binary.LittleEndian.Uint32(stored[4*k:])))
		}
	}
	return row, err
}
