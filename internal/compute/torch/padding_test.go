package torch

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPaddingLeavesFewShapes(t *testing.T) {
	t.Parallel()
	const program = `
import torch
from swarm_child.padding import UNSCORED, lay_out

for pad in False, True:
    lengths, rows = set(), set()
    for length in range(1, 1001):
        tokens = torch.ones(2, 2, length, dtype=torch.int32)
        tokens[0, 1] = UNSCORED
        text = lay_out(tokens, 1000, pad)
        for size in text.inputs.shape[1], len(text.places):
            assert length <= size <= max(length + 15, 1.25 * length), (length, size)
        assert text.terms == length == int((text.targets == 1).sum())
        lengths.add(text.inputs.shape[1])
        rows.add(len(text.places))
    print(len(lengths), len(rows), max(lengths))
`
	out, err := exec.CommandContext(t.Context(), python(t), "-B", "-W", "ignore", "-c", program).CombinedOutput()
	if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != "1000 1000 1000 20 20 1000" {
		t.Errorf("got %v, and:\n%s", err, out)
	}
}
