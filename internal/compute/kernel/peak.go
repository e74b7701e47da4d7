package kernel

import "time"

// PeakFLOPS measures the float32 operations per second that threads reach
// together on multiply-adds that touch no memory. It takes about d, and reports
// the best of several trials, since other programs can only slow one down.
func PeakFLOPS(threads int, d time.Duration) float64 {
	const trials, turns = 5, 1 << 12
	team := NewTeam(threads)
	done := make([]float64, team.Size())
	var best float64
	for range trials {
		start := time.Now()
		team.Run(1, func(t *Thread) {
			var flops float64
			for flops == 0 || time.Since(start) <= d/trials {
				flops += float64(spin(turns) * turns)
			}
			done[t.ID] = flops
		})
		var total float64
		for _, flops := range done {
			total += flops
		}
		best = max(best, total/time.Since(start).Seconds())
	}
	return best
}

func spinGo(turns int) (flops int) {
	var a, b, c, d, e, f, g, h, i, j float32 = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	x := one[0] // unknown to the compiler
	for range turns {
		a, b, c, d, e = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x
		f, g, h, i, j = f*x+x, g*x+x, h*x+x, i*x+x, j*x+x
	}
	if a+b+c+d+e+f+g+h+i+j < 0 { // never, but it keeps the loop alive
		return 0
	}
	return 20
}
