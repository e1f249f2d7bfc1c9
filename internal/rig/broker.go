package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
)

// Broker is a running RabbitMQ with the management and shovel plugins. It is
// safe for concurrent use.
type Broker struct {
	// URL logs in as an administrator.
	URL string
	// TLSURL is URL over TLS, with a generated CA as its cacertfile. A client
	// certificate is optional but verified. For a named server, a proxy ends the TLS.
	TLSURL string
	// ClientCertFile and ClientKeyFile are PEM files, signed by that CA.
	ClientCertFile, ClientKeyFile string
	// ManagementURL holds the administrator's name and password.
	ManagementURL string
	// Version is as the server reports it, such as "4.2.5".
	Version string

	life   lifecycle
	admins []string   // the users that get full rights in a new vhost
	direct management // never proxied, so that cleaning up works after Kill
	made   closers
	node   *rabbitNode // nil for a named server
}

// StartBroker returns the named broker or starts a private one. ctx bounds the
// start only.
func StartBroker(ctx context.Context) (*Broker, error) {
	return startBroker(ctx, os.Getenv(envAMQPURL) != "", false)
}

// StartKillableBroker is StartBroker for callers of Kill and Restart. A named
// server is not ours to kill, so its URLs lead through proxies, and Kill and
// Restart take those down and restore them.
func StartKillableBroker(ctx context.Context) (*Broker, error) {
	return startBroker(ctx, os.Getenv(envAMQPURL) != "", true)
}

// StartPrivateBroker is StartBroker for callers of Control, who must not be given a named server.
func StartPrivateBroker(ctx context.Context) (*Broker, error) {
	return startBroker(ctx, false, true)
}

func startBroker(ctx context.Context, named, killable bool) (*Broker, error) {
	b := &Broker{}
	var err error
	if named {
		err = b.useNamed(ctx, killable)
	} else {
		err = b.startPrivate(ctx)
	}
	if err == nil {
		err = b.readVersion(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start RabbitMQ: %w", err), b.Close())
	}
	return b, nil
}

func (b *Broker) startPrivate(ctx context.Context) error {
	found, err := rabbitMQ.find(ctx)
	if err != nil {
		return err
	}
	return b.startNode(ctx, &rabbitNode{programs: found})
}

func (b *Broker) startNode(ctx context.Context, node *rabbitNode) error {
	b.life.server, b.node = node, node
	if err := node.create(ctx); err != nil {
		return err
	}
	b.URL = node.url("amqp", node.amqpPort) + "/"
	b.ManagementURL = node.url("http", node.managementPort)
	b.admins, b.direct = []string{adminName}, management(b.ManagementURL)
	b.offerTLS(node.url("amqps", node.tlsPort)+"/", node.certs)
	return nil
}

func (b *Broker) useNamed(ctx context.Context, killable bool) error {
	amqpURL, amqpErr := namedURL(envAMQPURL, "amqp")
	apiURL, apiErr := namedURL(envManagementURL, "http", "https")
	if err := errors.Join(amqpErr, apiErr); err != nil {
		return err
	}
	if amqpURL.User == nil {
		amqpURL.User = url.UserPassword("guest", "guest")
	}
	if apiURL.User == nil {
		apiURL.User = amqpURL.User
	}
	if err := greetAMQP(ctx, amqpURL.String()); err != nil {
		return fmt.Errorf("connect to %s: %w", envAMQPURL, err)
	}
	b.admins, b.direct = []string{amqpURL.User.Username(), apiURL.User.Username()}, management(apiURL.String())

	named := &namedServer{killable: killable, made: &b.made}
	b.life.server = named
	b.URL, amqpErr = named.expose(amqpURL.String())
	b.ManagementURL, apiErr = named.expose(apiURL.String())
	if err := errors.Join(amqpErr, apiErr); err != nil {
		return err
	}
	return b.startTLSProxy()
}

func (b *Broker) startTLSProxy() error {
	dir, err := newWorkDir()
	if err != nil {
		return err
	}
	b.made.add(dir)
	certs, err := newCertificates(dir)
	if err != nil {
		return err
	}
	proxy, err := newProxy(b.URL, certs.serverConfig())
	if err != nil {
		return err
	}
	b.made.add(proxy)
	b.offerTLS(proxy.URL, certs)
	return nil
}

// offerTLS sets the TLS fields for the listener at listenerURL, which this package made.
func (b *Broker) offerTLS(listenerURL string, certs certificates) {
	u, _ := url.Parse(listenerURL)
	query := u.Query()
	query.Set("cacertfile", certs.ca.certFile)
	u.Scheme, u.RawQuery = "amqps", query.Encode()
	b.TLSURL, b.ClientCertFile, b.ClientKeyFile = u.String(), certs.client.certFile, certs.client.keyFile
}

func (b *Broker) readVersion(ctx context.Context) error {
	var overview struct {
		Version string `json:"rabbitmq_version"`
	}
	if err := b.API(ctx, http.MethodGet, "/api/overview", nil, &overview); err != nil {
		return err
	}
	b.Version = overview.Version
	return rabbitMQ.checkVersion(b.Version)
}

// API calls the management API at a path such as "/api/queues/%2F". It sends
// body and decodes reply as JSON; either may be nil. A status outside 2xx is an
// *APIError.
func (b *Broker) API(ctx context.Context, method, path string, body, reply any) error {
	return management(b.ManagementURL).call(ctx, method, path, body, reply)
}

// Control runs rabbitmqctl against a private broker.
func (b *Broker) Control(ctx context.Context, args ...string) error {
	if b.node == nil {
		return errors.New("rabbitmqctl is not run against a named server")
	}
	return run(ctx, "rabbitmqctl", b.node.command(b.node.programs.bin, "rabbitmqctl", args...))
}

// Kill ends the broker with SIGKILL and returns once it has gone. Its data stays.
// RabbitMQ may not recover a quorum queue that was declared in the last second or so.
func (b *Broker) Kill() error {
	return b.life.kill()
}

// Restart starts the broker on the same ports and data, and returns once it
// serves. One that is still running is first stopped cleanly.
func (b *Broker) Restart(ctx context.Context) error {
	return b.life.restart(ctx)
}

// Close ends a private broker and removes its data. On a named one it deletes
// the vhosts that were made through b. It may be called again.
func (b *Broker) Close() error {
	return b.life.close()
}
