package harness

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// Visitor uses the console and the API of a replica, and follows no redirect.
type Visitor struct {
	URL    string      // without a final slash
	Header http.Header // sent with each request
}

// Answer is a whole response.
type Answer struct {
	Request *http.Request
	Status  int
	Header  http.Header
	Body    string
}

// Visit returns a visitor of the site's present address, who gives the API a token unless that is empty.
func (s *Site) Visit(token string) *Visitor {
	v := &Visitor{URL: "http://" + s.Settings.HTTPAddr, Header: http.Header{}}
	if token != "" {
		v.Header.Set("Authorization", "Bearer "+token)
	}
	return v
}

// Do sends a request. Its body is JSON for the API, and otherwise a form.
func (v *Visitor) Do(ctx context.Context, method, path, body string) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, v.URL+path, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if strings.HasPrefix(path, "/api/") {
		request.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(request.Header, v.Header)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Answer{request, response.StatusCode, response.Header, string(text)}, err
}

// LogIn gets the visitor a cookie for the console.
func (v *Visitor) LogIn(ctx context.Context, token string) error {
	answer, err := v.Do(ctx, http.MethodPost, "/login", url.Values{"token": {token}}.Encode())
	if err == nil && answer.Status != http.StatusSeeOther {
		err = fmt.Errorf("log in: status %d", answer.Status)
	}
	if err == nil {
		cookie, _, _ := strings.Cut(answer.Header.Get("Set-Cookie"), ";")
		v.Header.Set("Cookie", cookie)
	}
	return err
}
