// Package broker connects to RabbitMQ. amqp091-go speaks the protocol; a tap
// beneath it lifts out each delivery exactly as it was sent.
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
	"reflect"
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

// Endpoint is a checked AMQP URL. Printing it does not show the password.
type Endpoint struct {
	uri       *amqp.URI
	heartbeat time.Duration
}

// ParseURL checks an AMQP URL and the files that it names. No error quotes it.
func ParseURL(raw string) (Endpoint, error) {
	uri, err := amqp.ParseURI(raw)
	parsed, _ := url.Parse(raw)
	if err != nil || parsed == nil || parsed.Host == "" || uri.Port < 1 || uri.Port > 65535 {
		return Endpoint{}, errors.New("is not an AMQP URL; write it as amqp://user:password@host:5672/vhost or amqps://..., " +
			"with any space, %, #, ?, / or @ in the password percent-encoded")
	}
	// An unescaped #, ? or / can turn the start of a password into a port, and the rest into a vhost.
	if strings.Contains(raw, "#") || strings.Contains(cmp.Or(parsed.RawPath, parsed.EscapedPath())+parsed.RawQuery, "@") {
		return Endpoint{}, errors.New("has a # or a stray @; in a password or vhost write # as %23, ? as %3F, / as %2F and @ as %40")
	}
	e := Endpoint{uri: &uri, heartbeat: defaultHeartbeat}
	if seconds, _ := strconv.Atoi(parsed.Query().Get("heartbeat")); seconds > 0 {
		e.heartbeat = time.Duration(seconds) * time.Second
	}
	if _, err := e.authentications(); err != nil {
		return Endpoint{}, err
	}
	if _, err := e.tlsConfig(); err != nil {
		return Endpoint{}, err
	}
	return e, nil
}

// Vhost returns the virtual host.
func (e Endpoint) Vhost() string { return e.uri.Vhost }

// User returns the name that Coroner logs in with, or "" if a certificate may decide it.
func (e Endpoint) User() string {
	if slices.ContainsFunc(e.uri.AuthMechanism, func(m string) bool { return strings.EqualFold(m, "external") }) {
		return ""
	}
	return e.uri.Username
}

// Equal reports whether two URLs mean the same.
func (e Endpoint) Equal(other Endpoint) bool { return reflect.DeepEqual(e, other) }

// DetectionTime is how long the broker can take to notice that a connection is
// dead: three heartbeats, or 30 s of not being read.
func (e Endpoint) DetectionTime() time.Duration {
	return max(3*e.heartbeat, 30*time.Second) + 5*time.Second
}

// String returns the scheme and address.
func (e Endpoint) String() string { return e.uri.Scheme + "://" + e.address() }

func (e Endpoint) address() string { return net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port)) }

func (e Endpoint) dialTimeout() time.Duration {
	if e.uri.ConnectionTimeout > 0 {
		return time.Duration(e.uri.ConnectionTimeout) * time.Millisecond
	}
	return defaultDialTimeout
}

func (e Endpoint) authentications() ([]amqp.Authentication, error) {
	if len(e.uri.AuthMechanism) == 0 {
		return []amqp.Authentication{e.uri.PlainAuth()}, nil
	}
	var offered []amqp.Authentication
	for _, mechanism := range e.uri.AuthMechanism {
		switch strings.ToUpper(mechanism) {
		case "PLAIN":
			offered = append(offered, e.uri.PlainAuth())
		case "AMQPLAIN":
			offered = append(offered, e.uri.AMQPlainAuth())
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
func (e Endpoint) tlsConfig() (*tls.Config, error) {
	uri := e.uri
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
