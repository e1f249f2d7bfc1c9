package topology

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// API is a checked management URL. Printing it does not show the password. The zero value is none.
type API struct {
	base, user, caFile string
	amqpUser           string
	password           *string // a pointer, so that no format shows it
}

// ParseAPI checks a management URL. user and password are the AMQP URL's, for one that has no login. No error quotes it.
func ParseAPI(raw, user, password string) (API, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return API{}, errors.New("is not an HTTP URL; write it as http://host:15672 or https://user:password@host, " +
			"with any space, %, #, ?, / or @ in the password percent-encoded")
	}
	// An unescaped #, ? or / can turn the start of a password into a port.
	if strings.Contains(cmp.Or(u.RawPath, u.EscapedPath())+u.RawQuery+u.Fragment, "@") {
		return API{}, errors.New("has a stray @; in a password write # as %23, ? as %3F, / as %2F and @ as %40")
	}
	amqpUser := user
	if u.User != nil {
		own, given := u.User.Password()
		if given || u.User.Username() != user {
			user, password = u.User.Username(), own
		}
	}
	if user == "" {
		return API{}, errors.New("has no login, and there is no AMQP user to take one from; write it as http://user:password@host:15672")
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	a := API{base: u.Scheme + "://" + u.Host + path, user: user, amqpUser: amqpUser, password: &password, caFile: u.Query().Get("cacertfile")}
	if a.caFile != "" && u.Scheme != "https" {
		return API{}, errors.New("has a cacertfile but would connect without TLS; start it with https://")
	}
	_, err = a.transport()
	return a, err
}

// IsSet reports whether there is a URL.
func (a API) IsSet() bool { return a.base != "" }

// String returns the URL without its login.
func (a API) String() string { return a.base }

// transport reads the CA's file on each call, so a renewed one is used from the next look.
func (a API) transport() (*http.Transport, error) {
	t := http.DefaultTransport.(*http.Transport).Clone()
	if a.caFile == "" {
		return t, nil
	}
	pem, err := os.ReadFile(a.caFile)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("names a cacertfile, %s, that cannot be read or holds no certificate; give it one in PEM form", a.caFile)
	}
	t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	return t, nil
}

// statusError is an answer outside 2xx. It leaves out the body, in which a proxy may echo the request.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("it answers %d %s", int(e), http.StatusText(int(e)))
}

func hasStatus(err error, statuses ...int) bool {
	got, _ := errors.AsType[statusError](err)
	return slices.Contains(statuses, int(got))
}

// request adds what rabbit-hole lacks: a context, a choice of columns, a bound on the answer, and emptyTable.
type request struct {
	ctx     context.Context
	next    http.RoundTripper
	columns string
}

func (r request) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(r.ctx)
	query := req.URL.Query()
	query.Set("columns", r.columns)
	req.URL.RawQuery = query.Encode()
	response, err := r.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, statusError(response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxDocumentBytes {
		return nil, fmt.Errorf("its answer is over %d MiB", maxDocumentBytes>>20)
	}
	if bytes.Contains(body, []byte(":[]")) {
		body = emptyTable.ReplaceAll(body, []byte("$1{}"))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// emptyTable matches an object with nothing in it, which Erlang writes as a list.
var emptyTable = regexp.MustCompile(`([{,]"(?:arguments|definition|queue|message_stats|redeliver_details|ack_details)":)\[\]`)

// session is one look at the API.
type session struct {
	API
	ctx       context.Context
	transport http.RoundTripper
	timeout   time.Duration // of each request
	tags      []string      // of the user
}

// hasTag spares the broker a request that it would refuse, and log.
func (s *session) hasTag(tag string) bool { return slices.Contains(s.tags, tag) }

// get makes one call. what names it in an error.
func get[T any](s *session, what, columns string, call func(*rabbithole.Client) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	client, err := rabbithole.NewTLSClient(s.base, s.user, *s.password, request{ctx, s.transport, columns})
	if err == nil {
		answer, err = call(client)
	}
	if err == nil {
		return answer, nil
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	} else if ctx.Err() == nil {
		err = fmt.Errorf("its answer is not RabbitMQ's: %w", err)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.New("no answer in time")
	}
	return answer, fmt.Errorf("cannot read %s from the management API at %s: %w", what, s.base, err)
}
