package dashboard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/swarm/swarm/internal/watch/status"
)

func TestStreamSlowsDownForALargeFleet(t *testing.T) {
	// A thousand workers' status is between two and three times streamBytes.
	for workers, want := range map[int]int{40: 12, 1000: 4} {
		synctest.Test(t, func(t *testing.T) {
			src, reply := newFakeRun(madeUpRun(workers, 100)), httptest.NewRecorder()
			ctx, cancel := context.WithCancel(t.Context())
			go Handler(src, Options{Loopback: true}).ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/api/stream", nil))
			for range 12 {
				time.Sleep(streamInterval / 2)
				src.become(status.Training)
				time.Sleep(streamInterval/2 - time.Millisecond)
			}
			src.become(status.Finished)
			cancel()
			synctest.Wait()

			text := reply.Body.String()
			updates, beats := strings.Count(text, `{"state":"training"`), strings.Count(text, "event: same")
			if updates != want || updates+beats != 12 || !strings.Contains(text, `{"state":"finished"`) {
				t.Errorf("%d workers: %d updates and %d signs of life in 12 s; want %d updates, and then the end", workers, updates, beats, want)
			}
		})
	}
}
