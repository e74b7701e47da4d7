package dashboard

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/swarm/swarm/internal/watch/status"
)

// A Doorkeeper decides which machines may join without the token.
type Doorkeeper interface {
	Access() (status.Access, error)

	// Approve lets in the worker that shows a code.
	Approve(ctx context.Context, code string) (status.Request, error)

	// Remove takes back the approval of the worker with that name or key.
	Remove(worker string) (status.Approved, error)
}

// door is a Doorkeeper's routes.
type door struct{ Doorkeeper }

func (d door) list(*http.Request) (any, error) { return d.Access() }

func (d door) approve(r *http.Request) (any, error) {
	return d.Approve(r.Context(), r.URL.Query().Get("code"))
}

func (d door) remove(r *http.Request) (any, error) { return d.Remove(r.URL.Query().Get("worker")) }

func (d door) handle(route func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if d.Doorkeeper == nil {
			http.Error(w, "this coordinator only follows another; ask the one that trains", http.StatusConflict)
			return
		}
		result, err := route(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // The client has gone.
	}
}
