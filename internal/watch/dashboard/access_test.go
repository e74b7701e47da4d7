package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
)

func TestAccess(t *testing.T) {
	view := ViewKey(testToken)
	const ok, refused, forbidden = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
	for _, c := range []struct {
		name          string
		loopback      bool
		host, query   string
		headers       []string
		read, control int
	}{
		{"loopback", true, "127.0.0.1:7101", "", nil, ok, refused},
		{"loopback by name", true, "localhost:7101", "", nil, ok, refused},
		{"loopback in IPv6", true, "[::1]:7101", "", nil, ok, refused},
		{"rebound name", true, "localhost.example:7101", "", nil, refused, refused},
		{"proxy with the key", true, "swarm.example", "?key=" + view, nil, ok, refused},
		{"network", false, "pi:7101", "", nil, refused, refused},
		{"network, claiming loopback", false, "127.0.0.1:7101", "", nil, refused, refused},
		{"wrong key", false, "pi:7101", "?key=" + view[1:], nil, refused, refused},
		{"view key", false, "pi:7101", "?key=" + view, nil, ok, refused},
		{"view key as bearer", false, "pi:7101", "", []string{"Authorization: Bearer " + view}, ok, refused},
		{"token", false, "pi:7101", "", []string{"Authorization: Bearer " + testToken}, ok, ok},
		{"token in a link", false, "pi:7101", "?key=" + testToken, nil, ok, refused},
		{"control key", false, "pi:7101", "", []string{"Authorization: bearer " + controlKey(testToken)}, ok, ok},
		{"own origin", true, "127.0.0.1:7101", "", []string{"Origin: http://127.0.0.1:7101"}, ok, refused},
		{"another port", true, "127.0.0.1:7101", "", []string{"Origin: http://127.0.0.1:80", "Authorization: Bearer " + testToken}, forbidden, forbidden},
		{"sandboxed page", true, "127.0.0.1:7101", "", []string{"Origin: null"}, forbidden, forbidden},
		{"script tag", true, "127.0.0.1:7101", "", []string{"Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: script"}, forbidden, forbidden},
		{"followed link", true, "127.0.0.1:7101", "", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}, ok, forbidden},
	} {
		t.Run(c.name, func(t *testing.T) {
			src := newFakeRun(madeUpRun(1, 4))
			h := Handler(src, Options{Token: testToken, ViewKey: view, Loopback: c.loopback})
			ask := func(method, path string, want int) {
				r := httptest.NewRequest(method, "http://"+c.host+path+c.query, nil)
				for _, header := range c.headers {
					name, value, _ := strings.Cut(header, ": ")
					r.Header.Set(name, value)
				}
				w := httptest.NewRecorder()
				h.ServeHTTP(w, r)
				if w.Code != want {
					t.Errorf("%s %s gave %d, want %d", method, path, w.Code, want)
				}
			}
			for _, path := range []string{"/", "/api/status", "/api/lines", "/metrics"} {
				ask(http.MethodGet, path, c.read)
			}
			ask(http.MethodHead, "/api/stream", c.read)
			ask(http.MethodPost, "/api/pause", c.control)
			if paused := src.Status().State == status.Paused; paused != (c.control == ok) {
				t.Errorf("paused is %v", paused)
			}
			if c.read != forbidden {
				ask(http.MethodGet, "/healthz", ok)
				ask(http.MethodGet, "/api/stop", http.StatusMethodNotAllowed)
			}
		})
	}
}

func TestEmptyKeysAdmitNobody(t *testing.T) {
	h := Handler(newFakeRun(madeUpRun(1, 4)), Options{})
	for _, r := range []*http.Request{httptest.NewRequest(http.MethodGet, "/?key=", nil), httptest.NewRequest(http.MethodPost, "/api/stop", nil)} {
		r.Header.Set("Authorization", "Bearer ")
		w := httptest.NewRecorder()
		if h.ServeHTTP(w, r); w.Code != http.StatusUnauthorized {
			t.Errorf("%s gave %d", r.URL, w.Code)
		}
	}
}

func TestHealthOfAFailedRun(t *testing.T) {
	w := httptest.NewRecorder()
	Handler(newFakeRun(&status.Run{State: status.Failed, Reason: "private"}), Options{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	if w.Code != http.StatusServiceUnavailable || strings.Contains(w.Body.String(), "private") {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
}
