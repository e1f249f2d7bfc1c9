package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	defaultHeartbeat   = 10 * time.Second
	defaultDialTimeout = 10 * time.Second
)

// node is a checked URL with one address.
type node struct {
	uri       *amqp.URI
	heartbeat time.Duration
}

var errNotURL = errors.New("is not an AMQP URL; write it as amqp://user:password@host:5672/vhost or amqps://..., " +
	"with any space, %, #, ?, / or @ in the password percent-encoded")

func parseNode(raw string) (node, error) {
	uri, err := amqp.ParseURI(raw)
	parsed, _ := url.Parse(raw)
	if err != nil || parsed == nil || parsed.Host == "" || uri.Port < 1 || uri.Port > 65535 {
		return node{}, errNotURL
	}
	// An unescaped #, ? or / can turn the start of a password into a port, and the rest into a vhost.
	path := cmp.Or(parsed.RawPath, parsed.EscapedPath())
	if strings.Contains(raw, "#") || strings.Contains(path+parsed.RawQuery, "@") {
		return node{}, errors.New("has a # or a stray @; in a password or vhost write # as %23, ? as %3F, / as %2F and @ as %40")
	}
	if strings.Contains(path, ",") {
		return node{}, errors.New("has a comma in its vhost; write that as %2C, and " + severalAddresses)
	}
	n := node{uri: &uri, heartbeat: defaultHeartbeat}
	if seconds, _ := strconv.Atoi(parsed.Query().Get("heartbeat")); seconds > 0 {
		n.heartbeat = time.Duration(seconds) * time.Second
	}
	if _, err := n.authentications(); err != nil {
		return node{}, err
	}
	if _, err := n.tlsConfig(); err != nil {
		return node{}, err
	}
	return n, nil
}

func (n node) user() string {
	if slices.ContainsFunc(n.uri.AuthMechanism, func(m string) bool { return strings.EqualFold(m, "external") }) {
		return ""
	}
	return n.uri.Username
}

func (n node) address() string { return net.JoinHostPort(n.uri.Host, strconv.Itoa(n.uri.Port)) }

func (n node) dialTimeout() time.Duration {
	if n.uri.ConnectionTimeout > 0 {
		return time.Duration(n.uri.ConnectionTimeout) * time.Millisecond
	}
	return defaultDialTimeout
}

func (n node) authentications() ([]amqp.Authentication, error) {
	if len(n.uri.AuthMechanism) == 0 {
		return []amqp.Authentication{n.uri.PlainAuth()}, nil
	}
	var offered []amqp.Authentication
	for _, mechanism := range n.uri.AuthMechanism {
		switch strings.ToUpper(mechanism) {
		case "PLAIN":
			offered = append(offered, n.uri.PlainAuth())
		case "AMQPLAIN":
			offered = append(offered, n.uri.AMQPlainAuth())
		case "EXTERNAL":
			offered = append(offered, &amqp.ExternalAuth{})
		default:
			return nil, errors.New("has an unknown auth_mechanism; use plain, amqplain or external")
		}
	}
	return offered, nil
}

// tlsConfig returns nil for amqp://. It reads the files on each call, so a
// renewed certificate is used from the next connection.
func (n node) tlsConfig() (*tls.Config, error) {
	uri := n.uri
	if uri.Scheme != "amqps" {
		if cmp.Or(uri.CACertFile, uri.CertFile, uri.KeyFile, uri.ServerName) != "" {
			return nil, errors.New("has TLS parameters but would connect without TLS; start it with amqps://")
		}
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: cmp.Or(uri.ServerName, uri.Host)}
	if uri.CACertFile != "" {
		pem, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("names a cacertfile that cannot be read: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("names a cacertfile, %s, that holds no certificate; give it one in PEM form", uri.CACertFile)
		}
	}
	if (uri.CertFile == "") != (uri.KeyFile == "") {
		return nil, errors.New("has only one of certfile and keyfile; give both or neither")
	}
	if uri.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(uri.CertFile, uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("names a certfile and keyfile that cannot be used: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
