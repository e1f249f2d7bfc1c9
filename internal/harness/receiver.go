package harness

import (
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// Receiver plays a webhook's service on loopback. It answers 400 to what breaks the service's documented rules.
type Receiver struct {
	Format string
	URL    string // its path and query are secret
	Token  string // the secret part of URL
	Secret string // a signing secret for json, and a key for pagerduty

	server *httptest.Server
	mu     sync.Mutex
	answer http.HandlerFunc
	posts  []Post
	tries  []time.Time
	faults []error
}

// Post is a request that was accepted.
type Post struct {
	Header http.Header
	Body   string
	Text   string // all that a person would be shown
}

// NewReceiver starts one.
func NewReceiver(format string) *Receiver {
	r := &Receiver{Format: format, Token: rand.Text(), Secret: rand.Text() + "ABCDEF"}
	if format == "json" {
		r.Secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(r.Secret))
	}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.URL = r.server.URL + "/hooks/" + r.Token + "?sig=" + r.Token
	return r
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	r.mu.Lock()
	answer := r.answer
	if r.tries = append(r.tries, time.Now()); answer != nil {
		r.mu.Unlock()
		answer(w, request)
		return
	}
	defer r.mu.Unlock()
	text, err := r.check(request, body)
	if err != nil {
		r.faults = append(r.faults, err)
		http.Error(w, "invalid_payload", http.StatusBadRequest)
		return
	}
	r.posts = append(r.posts, Post{request.Header, string(body), text})
}

// Answer makes every request go to answer, or with nil be accepted again.
func (r *Receiver) Answer(answer http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

// Posts returns those that were accepted.
func (r *Receiver) Posts() []Post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.posts)
}

// Tries returns when each request came.
func (r *Receiver) Tries() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.tries)
}

// Close stops the receiver, and returns the rules that were broken.
func (r *Receiver) Close() []error {
	r.server.CloseClientConnections()
	r.server.Close()
	return r.faults
}
