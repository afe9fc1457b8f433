package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// checkOrigin keeps web pages out. A browser lets any page post to this machine, with the
// page's Origin, and lets one whose name now resolves to this machine read the reply, with its Host.
func (s *Server) checkOrigin(r *http.Request) error {
	if slices.Contains(s.opt.Hosts, AnyHost) {
		return nil
	}
	if !s.answersTo(&url.URL{Host: r.Host}) {
		return refusal(http.StatusForbidden, "foreign_host", "the Host %.100q is not this machine, nor an allowed host (--allow-host)", r.Host)
	}
	for _, origin := range r.Header.Values("Origin") {
		if u, err := url.Parse(origin); err != nil || !s.answersTo(u) {
			return refusal(http.StatusForbidden, "foreign_origin", "the Origin %.100q is not this machine, nor an allowed host (--allow-host)", origin)
		}
	}
	return nil
}

func (s *Server) answersTo(u *url.URL) bool {
	is := func(name string) bool { return strings.EqualFold(name, u.Hostname()) }
	address, err := netip.ParseAddr(u.Hostname())
	return err == nil && address.IsLoopback() || is("localhost") || slices.ContainsFunc(s.opt.Hosts, is)
}

var errKey = refusal(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong: send it as Authorization: Bearer KEY")

// checkKey compares digests, so that its time says nothing of the key, not even its length.
func (s *Server) checkKey(r *http.Request) error {
	if s.opt.APIKey == "" {
		return nil
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(key))), sha256.Sum256([]byte(s.opt.APIKey))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
		return errKey
	}
	return nil
}
