package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"
)

// visitor plays a person at the console, and a client of the API.
type visitor struct {
	client      http.Client
	base, token string
}

// newVisitor logs in, if the replica has a CORONER_ADMIN_TOKEN.
func newVisitor(ctx context.Context, r *replica) (*visitor, error) {
	v := &visitor{base: "http://" + r.settings.HTTPAddr}
	v.client.Jar, _ = cookiejar.New(nil) // never fails
	v.client.Timeout = time.Minute
	// Being sent to the login page is a failure.
	v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, variable := range r.settings.Extra {
		if token, found := strings.CutPrefix(variable, "CORONER_ADMIN_TOKEN="); found {
			v.token = token
		}
	}
	if v.token == "" {
		return v, nil
	}
	return v, v.request(ctx, http.MethodPost, "/login", url.Values{"token": {v.token}}, http.StatusSeeOther)
}

func (v *visitor) get(ctx context.Context, path string) error {
	return v.request(ctx, http.MethodGet, path, nil, http.StatusOK)
}

func (v *visitor) request(ctx context.Context, method, path string, form url.Values, want int) error {
	request, err := http.NewRequestWithContext(ctx, method, v.base+path, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+v.token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := v.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("%s %s: the answer is %s", method, path, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
