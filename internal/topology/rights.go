package topology

import (
	"net/http"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// Permissions is a user's three patterns in one vhost. Its JSON form is the API's.
type Permissions struct {
	User      string `json:"-"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Rights is permissions that can be tried. A pattern that cannot be is taken to allow all.
type Rights struct {
	Permissions
	configure, write, read matcher
}

func newRights(p Permissions) *Rights {
	return &Rights{p, newMatcher(p.Configure), newMatcher(p.Write), newMatcher(p.Read)}
}

func allows(pattern string, m matcher, name string) bool {
	matches, err := m.matches(bytewise(name))
	return pattern != "" && (matches || err != nil)
}

// CanConfigure reports whether the user may declare a queue or an exchange.
func (r *Rights) CanConfigure(name string) bool { return allows(r.Configure, r.configure, name) }

// CanWrite reports whether the user may publish to an exchange, or bind a queue.
func (r *Rights) CanWrite(name string) bool { return allows(r.Write, r.write, name) }

// CanRead reports whether the user may consume a queue, or bind to an exchange.
func (r *Rights) CanRead(name string) bool { return allows(r.Read, r.read, name) }

// readRights leaves them unknown for a user whom another backend, such as LDAP, authorises.
func (s *session) readRights(v *Vhost) error {
	if s.amqpUser == "" || !s.hasTag("administrator") {
		return nil
	}
	p, err := get(s, "the permissions", "configure,write,read", func(c *rabbithole.Client) (rabbithole.PermissionInfo, error) {
		return c.GetPermissionsIn(v.Name, s.amqpUser)
	})
	if err == nil {
		v.Rights = newRights(Permissions{s.amqpUser, p.Configure, p.Write, p.Read})
	} else if !hasStatus(err, http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden) {
		return err
	}
	return nil
}
