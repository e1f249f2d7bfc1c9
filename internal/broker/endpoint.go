// Package broker connects to RabbitMQ. amqp091-go speaks the protocol; a tap
// beneath it lifts out each delivery exactly as it was sent.
package broker

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	maxAddresses     = 64
	severalAddresses = "several addresses as amqp://user:password@host1:5672,host2:5672/vhost"
)

// Endpoint is a checked AMQP URL: one vhost, at one or more addresses. Its copies
// share what is learned of which ones work. Printing it does not show the password.
type Endpoint struct {
	nodes []node // as written
	order *dialOrder
}

var (
	nextURL = regexp.MustCompile(`(?i),[\s,]*(amqps?://)`)
	// urlParts are the scheme, the login with its @, the addresses and the rest.
	urlParts = regexp.MustCompile(`(?s)^([^/?#]*//)([^/?#]*@)?([^/?#]*)(.*)$`)
)

// ParseURL checks an AMQP URL and the files that it names. The nodes of a cluster
// are separated by commas, as addresses in one URL or as whole URLs. No error quotes it.
func ParseURL(raw string) (Endpoint, error) {
	urls, err := splitAddresses(raw)
	if err != nil {
		return Endpoint{}, err
	}
	var e Endpoint
	for _, url := range urls {
		n, err := parseNode(url)
		if err != nil {
			return Endpoint{}, err
		}
		e.nodes = append(e.nodes, n)
		if n.uri.Vhost != e.Vhost() {
			return Endpoint{}, errors.New("has URLs that name different vhosts; end each with the same one, or make each a source of its own")
		}
		if n.uri.Scheme != e.nodes[0].uri.Scheme {
			return Endpoint{}, errors.New("mixes amqp:// and amqps://, so that a failover could go without TLS; use one of them throughout")
		}
	}
	e.order = &dialOrder{nodes: slices.Clone(e.nodes)}
	return e, nil
}

// splitAddresses returns a URL for each address.
func splitAddresses(raw string) (urls []string, err error) {
	var hasLogin bool
	for i, url := range splitURLs(raw) {
		parts := urlParts.FindStringSubmatch(url)
		if parts == nil {
			return nil, errNotURL
		}
		scheme, login, addresses, rest := parts[1], parts[2], parts[3], parts[4]
		// Either could be a password that is cut in the wrong place.
		if _, afterAt, _ := strings.Cut(login, "@"); strings.Contains(afterAt, ",") {
			return nil, errors.New("has a comma between two @; in a password write @ as %40, and write " + severalAddresses)
		}
		if i > 0 && hasLogin != (login != "") {
			return nil, errors.New("has URLs with and without a login; give each its user and password, or write " + severalAddresses)
		}
		hasLogin = login != ""
		for address := range strings.SplitSeq(addresses, ",") {
			if urls = append(urls, scheme+login+strings.TrimSpace(address)+rest); len(urls) > maxAddresses {
				return nil, fmt.Errorf("has more than %d addresses; a few of the cluster's nodes are enough", maxAddresses)
			}
		}
	}
	return urls, nil
}

func splitURLs(raw string) (urls []string) {
	start := 0
	for _, at := range nextURL.FindAllStringSubmatchIndex(raw, maxAddresses) {
		urls, start = append(urls, strings.TrimSpace(raw[start:at[0]])), at[2]
	}
	return append(urls, strings.TrimRight(raw[start:], ", \t\r\n"))
}

// Vhost returns the virtual host.
func (e Endpoint) Vhost() string { return e.nodes[0].uri.Vhost }

// User returns the name that Coroner logs in with at the first address, or "" if a certificate may decide it.
func (e Endpoint) User() string { return e.nodes[0].user() }

// Login returns the user and password of the first address.
func (e Endpoint) Login() (user, password string) {
	return e.nodes[0].uri.Username, e.nodes[0].uri.Password
}

// Equal reports whether two URLs mean the same.
func (e Endpoint) Equal(other Endpoint) bool { return reflect.DeepEqual(e.nodes, other.nodes) }

// DetectionTime is how long the broker can take to notice that a connection is
// dead: three heartbeats, or 30 s of not being read.
func (e Endpoint) DetectionTime() time.Duration {
	longest := 30 * time.Second
	for _, n := range e.nodes {
		longest = max(longest, 3*n.heartbeat)
	}
	return longest + 5*time.Second
}

// Addresses returns each host:port, as written.
func (e Endpoint) Addresses() []string {
	addresses := make([]string, len(e.nodes))
	for i, n := range e.nodes {
		addresses[i] = n.address()
	}
	return addresses
}

// String returns the scheme and addresses.
func (e Endpoint) String() string {
	return e.nodes[0].uri.Scheme + "://" + strings.Join(e.Addresses(), ",")
}
