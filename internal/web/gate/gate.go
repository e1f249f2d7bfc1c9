// Package gate says which token a request holds.
package gate

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/internal/pace"
	"coroner/internal/web/desk"
)

const (
	cookieName = "coroner_session"
	// failureDelay is how long a wrong token waits for its answer.
	failureDelay = 500 * time.Millisecond
)

var errNoSession = ops.Refuse(ops.Unidentified, "log in first")

// Gate goes by the tokens in force at each request, so one that is revoked or changed ends its logins too.
type Gate struct {
	office   *desk.Office
	throttle throttle
}

// New returns the gate of an office.
func New(office *desk.Office) *Gate { return &Gate{office: office} }

// find takes the same time whichever token it is, and however much of one is right.
func find(tokens []config.Token, given digest) (found config.Token, ok bool) {
	for _, token := range tokens {
		if own := sha256.Sum256([]byte(*token.Secret)); subtle.ConstantTimeCompare(own[:], given[:]) == 1 {
			found, ok = token, true
		}
	}
	return found, ok
}

func (g *Gate) admit(r *http.Request, secret string) (config.Token, error) {
	given := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	if token, ok := find(g.office.Settings().Tokens, given); ok {
		return token, nil
	}
	verdict := g.throttle.judge(clientOf(r), given, time.Now())
	if verdict == newlyWrong {
		g.office.Log.Warn("refused a wrong token", "client", r.RemoteAddr)
	}
	pace.Sleep(failureDelay, r.Context().Done())
	if verdict == throttled {
		return config.Token{}, ops.Refuse(ops.TooOften, "that token is not known, and many wrong ones have come from this address")
	}
	return config.Token{}, ops.Refuse(ops.Unidentified, "that token is not known")
}

// Bearer returns the desk of the token in a request's Authorization header.
func (g *Gate) Bearer(r *http.Request) (*desk.Desk, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, ops.Refuse(ops.Unidentified, "send a token, as: Authorization: Bearer TOKEN")
	}
	token, err := g.admit(r, secret)
	if err != nil {
		return nil, err
	}
	return g.office.Desk(token), nil
}

// sessionKey is what the store knows a login by. Neither it nor the cookie gives the token away.
func sessionKey(token config.Token, nonce string) []byte {
	mac := hmac.New(sha256.New, []byte(*token.Secret))
	mac.Write([]byte(nonce + token.Name))
	return mac.Sum(nil)
}

// LogIn checks a token, and sets a cookie that every replica accepts.
func (g *Gate) LogIn(w http.ResponseWriter, r *http.Request, secret, path string) error {
	token, err := g.admit(r, secret)
	if err != nil {
		return err
	}
	nonce := rand.Text()
	if err := g.office.StartSession(r.Context(), sessionKey(token, nonce)); err != nil {
		return err
	}
	g.office.Log.Info("logged in to the console", "token", token.Name, "client", r.RemoteAddr)
	setCookie(w, r, base64.RawURLEncoding.EncodeToString([]byte(token.Name))+"."+nonce, path, int(desk.SessionLasts.Seconds()))
	return nil
}

// setCookie makes it Lax, so that it comes with a link that is followed from chat, and with no post from another site.
func setCookie(w http.ResponseWriter, r *http.Request, value, path string, seconds int) {
	isTLS := strings.HasPrefix(r.Header.Get("Origin"), "https://") || r.Header.Get("X-Forwarded-Proto") == "https"
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: value, Path: path, MaxAge: seconds, HttpOnly: true, Secure: isTLS, SameSite: http.SameSiteLaxMode})
}

// session returns a login among a request's cookies. Consoles on one host can each have set one.
func (g *Gate) session(ctx context.Context, cookies []*http.Cookie) (config.Token, []byte, error) {
	for _, cookie := range cookies[:min(len(cookies), 4)] {
		encoded, nonce, _ := strings.Cut(cookie.Value, ".")
		name, _ := base64.RawURLEncoding.DecodeString(encoded)
		for _, token := range g.office.Settings().Tokens {
			if token.Name != string(name) {
				continue
			}
			key := sessionKey(token, nonce)
			if holds, err := g.office.HasSession(ctx, key); holds || err != nil {
				return token, key, err
			}
		}
	}
	return config.Token{}, nil, errNoSession
}

// Session returns the desk of the token that a request has logged in with.
func (g *Gate) Session(r *http.Request) (*desk.Desk, error) {
	token, _, err := g.session(r.Context(), r.CookiesNamed(cookieName))
	if err != nil {
		return nil, err
	}
	return g.office.Desk(token), nil
}

// LogOut ends a request's login on every replica.
func (g *Gate) LogOut(w http.ResponseWriter, r *http.Request, path string) error {
	_, key, err := g.session(r.Context(), r.CookiesNamed(cookieName))
	if err != nil {
		return err
	}
	setCookie(w, r, "", path, -1)
	return g.office.EndSession(r.Context(), key)
}
