// Package api serves /api/v1. openapi.yaml describes it.
package api

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/internal/web/gate"
)

// Prefix starts every path.
const Prefix = "/api/v1"

// call is one request with a good token.
type call struct {
	*http.Request
	w    http.ResponseWriter
	desk *desk.Desk
	id   int64 // in the path, if it has one
	base string
}

type route struct {
	method, path string
	serve        func(call) error
	query        []string // the names that it takes; "selector" stands for its keys
}

// Routes returns each method and path, as "GET /groups/{id}".
func Routes() (patterns []string) {
	for _, r := range routes {
		patterns = append(patterns, r.method+" "+r.path)
	}
	return patterns
}

type server struct {
	office *desk.Office
	gate   *gate.Gate
}

// New returns the handler of every path under /api/.
func New(office *desk.Office, gate *gate.Gate) http.Handler {
	s, mux := server{office, gate}, http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range routes {
		mux.Handle(r.method+" "+Prefix+r.path, s.handler(r.run))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		mux.Handle(Prefix+path, s.handler(func(c call) error {
			c.w.Header().Set("Allow", strings.Join(allowed, ", "))
			Fail(c.w, http.StatusMethodNotAllowed, "use "+strings.Join(allowed, " or "))
			return nil
		}))
	}
	mux.Handle("/", s.handler(func(call) error { return ops.Refuse(ops.Missing, "there is no such path; see %s/openapi.json", Prefix) }))
	return mux
}

func (s server) handler(serve func(call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		d, err := s.gate.Bearer(r)
		if err == nil {
			err = serve(call{Request: r, w: w, desk: d, base: s.office.Base()})
		}
		if err != nil {
			status, text := s.office.Explain(r, err)
			Fail(w, status, text)
		}
	}
}

func (r route) run(c call) (err error) {
	if r.method == http.MethodPost {
		if err := c.desk.MustBeAdmin(); err != nil {
			return err
		}
	}
	query, err := desk.Query(c.URL.RawQuery)
	if err != nil {
		return err
	}
	for name := range query {
		if !slices.Contains(r.query, "selector") && !slices.Contains(r.query, name) {
			return ops.Refuse(ops.Invalid, "%.40q is not known here; see %s/openapi.json", name, Prefix)
		}
	}
	if strings.Contains(r.path, "{id}") {
		if c.id, err = desk.ID(c.PathValue("id")); err != nil {
			return err
		}
	}
	return r.serve(c)
}

// problem is an error as RFC 9457 has it.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

// Fail answers with a problem.
func Fail(w http.ResponseWriter, status int, detail string) {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="coroner"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem{"about:blank", http.StatusText(status), status, detail}) // fails only if the client has gone
}

// reply answers with value, unless there is an error.
func reply[T any](c call, status int, value T, err error) error {
	var text []byte
	if err == nil {
		text, err = json.Marshal(value)
	}
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(append(text, '\n')) // fails only if the client has gone
	return nil
}

// decode reads a request's body of up to limit bytes. An empty one is an empty object.
func decode[T any](c call, limit int64) (value T, err error) {
	text, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, limit))
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); err != nil || len(text) == 0 {
		return value, desk.BodyError(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	switch mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case err == nil && decoder.InputOffset() == int64(len(text)):
		return value, refuseRepeats(text)
	case err == nil:
		return value, ops.Refuse(ops.Invalid, "the request goes on after its JSON object; send one")
	case errors.As(err, new(*ops.Refusal)):
		return value, err
	case isMistyped && mistyped.Field != "":
		name := mistyped.Field[strings.LastIndex(mistyped.Field, ".")+1:]
		return value, ops.Refuse(ops.Invalid, "%s cannot be that %.40s; see %s/openapi.json", name, mistyped.Value, Prefix)
	case isMistyped:
		return value, ops.Refuse(ops.Invalid, "the request is not a JSON object")
	}
	return value, ops.Refuse(ops.Invalid, "the request is not the JSON that %s/openapi.json describes: %.200s", Prefix, strings.TrimPrefix(err.Error(), "json: "))
}

// refuseRepeats fails if a valid JSON object has a key twice, as decoding would drop one of the values. Like decoding, it ignores case.
func refuseRepeats(object []byte) error {
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	for start, _ := decoder.Token(); start == json.Delim('{') && decoder.More(); {
		token, _ := decoder.Token()
		key, _ := token.(string)
		folded := strings.ToLower(strings.ToUpper(key))
		if seen[folded] {
			return ops.Refuse(ops.Invalid, "%.40q is given twice; give it once, in a selector with a list of values", key)
		}
		seen[folded] = true
		_ = decoder.Decode(new(json.RawMessage))
	}
	return nil
}

//go:embed openapi.yaml
var documentYAML []byte

// Document returns the OpenAPI document as JSON.
var Document = sync.OnceValues(func() (json.RawMessage, error) {
	var tree any
	if err := yaml.Unmarshal(documentYAML, &tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
})
