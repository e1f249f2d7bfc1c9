package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"sync"
)

// Vhost is a virtual host with a random name. Its URLs log in as the administrator.
type Vhost struct {
	Name, URL, TLSURL string

	api management

	mu   sync.Mutex
	made []string // the API paths that Close deletes
}

// Permissions are RabbitMQ's three patterns over resource names. An empty one
// allows nothing.
type Permissions struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// User has rights in one vhost, and no tags.
type User struct {
	Name, Password, URL string

	vhost *Vhost
}

// NewVhost makes an empty vhost in which the administrator has full rights.
func (b *Broker) NewVhost(ctx context.Context) (*Vhost, error) {
	return b.NamedVhost(ctx, randomName())
}

// NamedVhost is NewVhost for a name that was made earlier.
func (b *Broker) NamedVhost(ctx context.Context, name string) (*Vhost, error) {
	path := "/api/vhosts/" + name
	v := &Vhost{
		Name: name, URL: withPath(b.URL, name).String(), TLSURL: withPath(b.TLSURL, name).String(),
		api: b.direct, made: []string{path},
	}
	b.made.add(v)
	if err := v.api.call(ctx, http.MethodPut, path, struct{}{}, nil); err != nil {
		return nil, err
	}
	for _, admin := range b.admins {
		if err := v.grant(ctx, admin, Permissions{Configure: ".*", Write: ".*", Read: ".*"}); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// NewUser makes a user with a random name and password, and permissions p in v.
func (v *Vhost) NewUser(ctx context.Context, p Permissions) (*User, error) {
	user := &User{Name: randomName(), Password: rand.Text(), vhost: v}
	login := withPath(v.URL, v.Name)
	login.User = url.UserPassword(user.Name, user.Password)
	user.URL = login.String()

	path := "/api/users/" + user.Name
	v.mu.Lock()
	v.made = append(v.made, path)
	v.mu.Unlock()
	if err := v.api.call(ctx, http.MethodPut, path, account{Password: user.Password}, nil); err != nil {
		return nil, err
	}
	if err := user.Grant(ctx, p); err != nil {
		return nil, err
	}
	return user, nil
}

// Grant replaces the user's permissions. An open channel may go on using rights
// that it has cached.
func (u *User) Grant(ctx context.Context, p Permissions) error {
	return u.vhost.grant(ctx, u.Name, p)
}

// Tag replaces the user's tags, which are separated by commas.
func (u *User) Tag(ctx context.Context, tags string) error {
	return u.vhost.api.call(ctx, http.MethodPut, "/api/users/"+u.Name, account{u.Password, tags}, nil)
}

type account struct {
	Password string `json:"password"`
	Tags     string `json:"tags"`
}

func (v *Vhost) grant(ctx context.Context, user string, p Permissions) error {
	return v.api.call(ctx, http.MethodPut, "/api/permissions/"+v.Name+"/"+url.PathEscape(user), p, nil)
}

// Close deletes the vhost and its users. It may be called again.
func (v *Vhost) Close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	var errs []error
	for _, path := range v.made {
		errs = append(errs, v.api.remove(path))
	}
	v.made = nil
	return errors.Join(errs...)
}
