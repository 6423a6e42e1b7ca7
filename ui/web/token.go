package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
)

// admits reports whether a request has the token: in its address, its Authorization header or its cookie.
// An address that has it sets the cookie, so that the page's own requests and links need none.
func (s *server) admits(w http.ResponseWriter, r *http.Request) bool {
	isToken := func(given string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(s.Token)) == 1 }
	// A browser keeps one set of cookies for all ports of a host, and two traces may be open at once.
	sum := sha256.Sum256([]byte(s.Token))
	name := fmt.Sprintf("ortrace-%x", sum[:4])
	if query := r.URL.Query(); query.Has("token") && isToken(query.Get("token")) {
		http.SetCookie(w, &http.Cookie{
			Name: name, Value: s.Token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
		})
		// pprof copies the query into its links.
		query.Del("token")
		r.URL.RawQuery = query.Encode()
		return true
	}
	if cookie, err := r.Cookie(name); err == nil && isToken(cookie.Value) {
		return true
	}
	return isToken(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
}
