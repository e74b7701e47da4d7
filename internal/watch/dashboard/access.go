package dashboard

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// ViewKey derives a read-only key from the join token, so that a link lasts as
// long as the token does and gives nothing of it away.
func ViewKey(token string) string { return derive(token, "swarm view key") }

// controlKey stands in for the join token on HTTP, which is not encrypted:
// whoever overhears it still cannot join the fleet.
func controlKey(token string) string { return derive(token, "swarm control key") }

func derive(token, purpose string) string {
	if token == "" {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

const outOfDate = `This link is out of date: its key is not this coordinator's. The new link is in the coordinator's output, after "Dashboard:". ` +
	"A coordinator keeps one link across runs if it is given --identity."

// gate admits requests. There are no cookies, so a browser never adds a key to
// a request that another page made.
type gate struct {
	loopback             bool
	readers, controllers []string
}

func newGate(o Options) gate {
	controllers := []string{o.Token, controlKey(o.Token)}
	return gate{o.Loopback, append([]string{o.ViewKey}, controllers...), controllers}
}

func (g gate) reading(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A name that an attacker points at 127.0.0.1 still shows in Host.
		local := g.loopback && isLoopback(r.Host)
		switch key := r.URL.Query().Get("key"); {
		case local || among(bearer(r), g.readers) || among(key, g.readers):
			next.ServeHTTP(w, r)
		case key != "":
			refuse(w, outOfDate)
		default:
			refuse(w, "reading this run needs a key: open the link that the coordinator printed, or give its join token")
		}
	})
}

func (g gate) controlling(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !among(bearer(r), g.controllers) {
			refuse(w, "controlling this run needs its join token, which is in the file join-token of the run's folder")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, why string) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="swarm"`)
	http.Error(w, why, http.StatusUnauthorized)
}

func bearer(r *http.Request) string {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(key)
}

func among(key string, keys []string) bool {
	return key != "" && slices.ContainsFunc(keys, func(k string) bool { return hmac.Equal([]byte(k), []byte(key)) })
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// guarded refuses what pages of other origins ask for, and tells browsers to
// keep replies from such pages.
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Frame-Options", "DENY")
		if crossOrigin(r) {
			http.Error(w, "pages of other origins may not use this run", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// crossOrigin reports whether a page of another origin made the request.
// Following a link from one does not count.
func crossOrigin(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // not a browser, or plain HTTP to another machine
		origin := r.Header.Get("Origin")
		_, host, _ := strings.Cut(origin, "://")
		return origin != "" && !strings.EqualFold(host, r.Host)
	default:
		return r.Method == http.MethodPost || r.Header.Get("Sec-Fetch-Dest") != "document"
	}
}
