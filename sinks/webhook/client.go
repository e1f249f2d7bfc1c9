package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"coroner/triage/alert"
)

const (
	// postGap is the least time between alerts to one receiver, and between tries.
	postGap      = time.Second
	quickRetries = 2
	// A longer Retry-After is not waited for in a request, and a far longer one is not believed.
	maxQuickWait  = 5 * time.Second
	maxRetryAfter = time.Hour
	maxReplyBytes = 64 << 10
)

// Failure is why a post did not arrive. Its text is safe to log and to store.
type Failure struct {
	Status     int // zero if there was no answer
	RetryAfter time.Duration
	cause      string
}

func (f *Failure) Error() string { return f.cause }

// IsRefusal reports whether the same post would fail again. A redirect is not
// followed, and may be a proxy's passing answer.
func (f *Failure) IsRefusal() bool {
	return f.Status/100 == 4 && f.Status != http.StatusRequestTimeout && f.Status != http.StatusTooManyRequests && f.Status != http.StatusTooEarly
}

// IsAboutPayload reports a refusal that says nothing of other posts.
func (f *Failure) IsAboutPayload() bool {
	switch f.Status {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	return false
}

// concernsAll reports whether the receiver has said that no other post would fare better now.
func (f *Failure) concernsAll() bool {
	return f != nil && !f.IsAboutPayload() && (f.IsRefusal() || f.RetryAfter > 0)
}

// Client posts to one webhook. It is safe for concurrent use.
type Client struct {
	hook *Hook
	url  string
	http *retryablehttp.Client
}

// NewClient prepares a client. Close it when it is done with.
func NewClient(hook *Hook) *Client {
	target := *hook.URL
	if name, _, _ := strings.Cut(hook.Format.query, "="); name != "" && !target.Query().Has(name) {
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+hook.Format.query, "&")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, hook.Concurrency
	return &Client{hook, target.String(), &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport: transport, Timeout: hook.Timeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax: quickRetries, CheckRetry: isWorthQuickRetry, Backoff: quickWait, ErrorHandler: retryablehttp.PassthroughErrorHandler,
		PrepareRetry: func(r *http.Request) error { return r.Context().Value(signKey{}).(func(http.Header) error)(r.Header) },
	}}
}

// Close closes its connections.
func (c *Client) Close() { c.http.HTTPClient.CloseIdleConnections() }

func isWorthQuickRetry(ctx context.Context, reply *http.Response, err error) (bool, error) {
	if err != nil {
		// One that hangs has had its time already.
		return ctx.Err() == nil && !isTimeout(err), nil
	}
	f := Failure{Status: reply.StatusCode}
	return reply.StatusCode >= 400 && !f.IsRefusal() && retryAfter(reply) <= maxQuickWait, nil
}

func quickWait(_, _ time.Duration, attempt int, reply *http.Response) time.Duration {
	return max(postGap<<attempt, retryAfter(reply))
}

func retryAfter(reply *http.Response) time.Duration {
	if reply == nil {
		return 0
	}
	text := reply.Header.Get("Retry-After")
	seconds, err := strconv.ParseFloat(text, 64)
	if at, timeErr := http.ParseTime(text); err != nil && timeErr == nil {
		seconds = time.Until(at).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}

type signKey struct{}

// Alert renders a post and sends it.
func (c *Client) Alert(ctx context.Context, post *alert.Post) *Failure {
	payload, err := c.hook.Format.render(c.hook, post, time.Now())
	if err != nil {
		return unrenderable
	}
	return c.send(ctx, post.ID(), payload)
}

var unrenderable = &Failure{Status: http.StatusUnprocessableEntity, cause: "it cannot be written as JSON"}

// send returns nil once the receiver has answered 2xx.
func (c *Client) send(ctx context.Context, id string, payload []byte) *Failure {
	sign := func(header http.Header) error { return c.sign(header, id, payload) }
	request, err := retryablehttp.NewRequestWithContext(context.WithValue(ctx, signKey{}, sign), http.MethodPost, c.url, payload)
	if err != nil {
		return &Failure{cause: "the request cannot be made"}
	}
	request.Header["Content-Type"], request.Header["User-Agent"] = []string{"application/json"}, []string{"Coroner"}
	for name, values := range c.hook.Headers {
		request.Header[name] = values
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if sign(request.Header) != nil {
		return &Failure{cause: "the request cannot be signed"}
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return &Failure{cause: c.explain(err)}
	}
	defer reply.Body.Close()
	answer := io.LimitReader(reply.Body, maxReplyBytes)
	if reply.StatusCode/100 == 2 {
		_, _ = io.Copy(io.Discard, answer) // so that the connection is used again
		return nil
	}
	text, _ := io.ReadAll(answer)
	return &Failure{reply.StatusCode, retryAfter(reply), c.explainStatus(reply.StatusCode, strings.TrimSpace(string(text)))}
}

func (c *Client) sign(header http.Header, id string, payload []byte) error {
	if c.hook.Format != JSON {
		return nil
	}
	now := time.Now()
	header["Webhook-Id"], header["Webhook-Timestamp"] = []string{id}, []string{strconv.FormatInt(now.Unix(), 10)}
	var signatures []string
	for _, signer := range c.hook.Signers {
		signature, err := signer.Sign(id, now, payload)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	if len(signatures) > 0 {
		header["Webhook-Signature"] = []string{strings.Join(signatures, " ")}
	}
	return nil
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

func (c *Client) explain(err error) string {
	var errno syscall.Errno
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "its host name cannot be resolved"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "its certificate is not trusted, has expired, or is for another name; SSL_CERT_FILE can name a CA"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS; check http:// against https://"
	case isTimeout(err):
		return fmt.Sprintf("no answer within %s", c.hook.Timeout)
	case errors.As(err, &errno):
		return errno.Error()
	}
	return "the connection failed"
}

// errorCode matches a reply such as Slack's channel_not_found.
var errorCode = regexp.MustCompile(`^[a-z]{2,15}(_[a-z]{2,15}){1,4}$`)

func (c *Client) explainStatus(status int, reply string) string {
	cause := strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, http.StatusText(status)))
	if errorCode.MatchString(reply) && !strings.Contains(fmt.Sprint(c.url, c.hook.Headers, c.hook.RoutingKey), reply) {
		cause += " (" + reply + ")"
	}
	if status/100 == 3 {
		cause += "; redirects are not followed, so give the final URL"
	}
	return cause
}
