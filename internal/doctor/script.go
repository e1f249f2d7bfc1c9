package doctor

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf16"

	"coroner/internal/topology"
	"coroner/triage"
)

// Variables that the HTTP commands use, so that no password is ever printed.
const (
	LoginVariable = "RABBITMQ_LOGIN" // user:password, or a user alone to be asked for the password
	APIVariable   = "RABBITMQ_API"   // the management URL, where the report was made without one
)

// script writes changes as commands. Whatever the names, each is one line of printable ASCII.
type script struct{ api, vhost string }

// declaration is an exchange, a queue or a binding, as both an import and the API take it.
type declaration struct {
	Vhost           string         `json:"vhost,omitzero"`
	Name            string         `json:"name,omitzero"`
	Type            string         `json:"type,omitzero"`
	Durable         bool           `json:"durable,omitzero"`
	AutoDelete      *bool          `json:"auto_delete,omitzero"`
	Source          string         `json:"source,omitzero"`
	Destination     string         `json:"destination,omitzero"`
	DestinationType string         `json:"destination_type,omitzero"`
	RoutingKey      *string        `json:"routing_key,omitzero"`
	Arguments       topology.Table `json:"arguments"`
}

type definitions struct {
	Exchanges []declaration `json:"exchanges,omitzero"`
	Queues    []declaration `json:"queues,omitzero"`
	Bindings  []declaration `json:"bindings,omitzero"`
}

func (s script) write(c change, summary string) Fix {
	f := Fix{Summary: summary}
	s.setPolicies(&f, c.shields)
	s.declare(&f, c)
	s.setPolicies(&f, c.policies)
	if r := c.rights; r != nil {
		f.Rabbitmqctl = append(f.Rabbitmqctl, s.control("set_permissions", "--", r.User, r.Configure, r.Write, r.Read))
		f.HTTP = append(f.HTTP, s.call("PUT", asciiJSON(r), "permissions", r.User))
	}
	return f
}

func (s script) setPolicies(f *Fix, policies []policy) {
	for _, p := range policies {
		f.Rabbitmqctl = append(f.Rabbitmqctl,
			s.control("set_policy", "--apply-to", p.ApplyTo, "--priority", strconv.FormatInt(p.Priority, 10), p.Name, p.Pattern, asciiJSON(p.Definition)))
		f.HTTP = append(f.HTTP, s.call("PUT", asciiJSON(p), "policies", p.Name))
	}
}

// declare goes through an import, the only way that rabbitmqctl can. An import adds, and changes nothing that exists.
// It takes a file, since RabbitMQ 3.13 hangs on standard input, and one that a wrapper can read as another user.
func (s script) declare(f *Fix, c change) {
	var all definitions
	for _, name := range c.exchanges {
		d := declaration{Type: topology.Fanout, Durable: true, AutoDelete: new(false), Arguments: topology.Table{}}
		f.HTTP = append(f.HTTP, s.call("PUT", asciiJSON(d), "exchanges", name))
		d.Vhost, d.Name = s.vhost, name
		all.Exchanges = append(all.Exchanges, d)
	}
	for _, q := range c.queues {
		d := declaration{Durable: true, AutoDelete: new(false), Arguments: q.Arguments}
		f.HTTP = append(f.HTTP, s.call("PUT", asciiJSON(d), "queues", q.Name))
		d.Vhost, d.Name = s.vhost, q.Name
		all.Queues = append(all.Queues, d)
	}
	for _, b := range c.bindings {
		d := declaration{RoutingKey: &b.Key, Arguments: b.Arguments}
		if d.Arguments == nil {
			d.Arguments = topology.Table{}
		}
		f.HTTP = append(f.HTTP, s.call("POST", asciiJSON(d), "bindings", "e", b.Exchange, "q", b.Queue))
		d.Vhost, d.Source, d.Destination, d.DestinationType = s.vhost, b.Exchange, b.Queue, "queue"
		all.Bindings = append(all.Bindings, d)
	}
	if len(c.exchanges)+len(c.queues)+len(c.bindings) > 0 {
		f.Rabbitmqctl = append(f.Rabbitmqctl, `f=$(mktemp) && chmod a+r "$f" && printf '%s\n' `+word(asciiJSON(all))+` > "$f" && rabbitmqctl import_definitions "$f" && rm "$f"`)
	}
}

func (s script) control(command string, args ...string) string {
	line := "rabbitmqctl " + command + " --vhost=" + word(s.vhost)
	for _, arg := range args {
		line += " " + word(arg)
	}
	return line
}

// call leaves out the body if it is empty.
func (s script) call(method, body, resource string, names ...string) string {
	path := "/api/" + resource + "/" + url.PathEscape(s.vhost)
	for _, name := range names {
		path += "/" + url.PathEscape(name)
	}
	address := word(s.api + path)
	if s.api == "" {
		address = `"$` + APIVariable + `"` + address
	}
	line := `curl -fsS -u "$` + LoginVariable + `" -X ` + method + " " + address
	if body != "" {
		line += " -H content-type:application/json -d " + word(body)
	}
	return line
}

func isPrintableASCII(r rune) bool { return r >= ' ' && r <= '~' }

// word quotes text for a shell. What a terminal or a clipboard might change is spelt in octal.
func word(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !isPrintableASCII(r) }) {
		return triage.ShellWord(text)
	}
	var octal strings.Builder
	for _, c := range []byte(text) {
		fmt.Fprintf(&octal, `\%03o`, c)
	}
	return `"$(printf '` + octal.String() + `')"`
}

func asciiJSON[T any](value T) string {
	data, _ := json.Marshal(value) // it is made of what came from JSON
	var b strings.Builder
	b.Grow(len(data))
	for _, r := range string(data) {
		if isPrintableASCII(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
