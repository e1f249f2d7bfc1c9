package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"
)

// adminName is the administrator of a private broker.
const adminName = "admin"

// enabledPlugins suits every version: 3.x needs rabbitmq_amqp1_0 to speak AMQP
// 1.0, and 4.x keeps it as a plugin that does nothing.
const enabledPlugins = "[rabbitmq_management, rabbitmq_shovel, rabbitmq_shovel_management, rabbitmq_amqp1_0].\n"

// rabbitNode is a private RabbitMQ with an epmd of its own, or of its cluster's.
type rabbitNode struct {
	programs programs
	dir      *workDir
	certs    certificates
	password string
	// For a member of a cluster: what they share, and the node to join, which is nil for the first.
	cookie string
	seed   *rabbitNode

	ports                                                 portLease
	amqpPort, tlsPort, managementPort, distPort, epmdPort int

	epmd, beam *process
}

// create sets up and starts a new node. Call close even if it fails.
func (n *rabbitNode) create(ctx context.Context) (err error) {
	if n.password = rand.Text(); n.seed != nil {
		n.password = n.seed.password
	}
	if n.dir, err = newWorkDir(); err != nil {
		return err
	}
	if n.certs, err = newCertificates(n.dir); err != nil {
		return err
	}
	if err := n.ports.reserve(&n.amqpPort, &n.tlsPort, &n.managementPort, &n.distPort, &n.epmdPort); err != nil {
		return err
	}
	if err := errors.Join(n.dir.write("rabbitmq.conf", n.config()), n.dir.write("enabled_plugins", enabledPlugins)); err != nil {
		return err
	}
	if n.cookie != "" {
		if err := n.configureMember(); err != nil {
			return err
		}
	}
	if n.seed != nil {
		n.epmdPort = n.seed.epmdPort
	} else if err := n.startEpmd(ctx); err != nil {
		return err
	}
	return n.start(ctx)
}

func (n *rabbitNode) config() string {
	return strings.Join([]string{
		"listeners.tcp.1 = " + address(n.amqpPort),
		"listeners.ssl.1 = " + address(n.tlsPort),
		"ssl_options.cacertfile = " + n.certs.ca.certFile,
		"ssl_options.certfile = " + n.certs.server.certFile,
		"ssl_options.keyfile = " + n.certs.server.keyFile,
		"ssl_options.verify = verify_peer",
		"ssl_options.fail_if_no_peer_cert = false",
		"management.tcp.ip = " + loopback,
		"management.tcp.port = " + strconv.Itoa(n.managementPort),
		"distribution.listener.interface = " + loopback,
		"default_user = " + adminName,
		"default_pass = " + n.password,
	}, "\n") + "\n"
}

func (n *rabbitNode) name() string { return "rig" + strconv.Itoa(n.amqpPort) + "@localhost" }

// environ names every file that the broker would otherwise look for in /etc.
func (n *rabbitNode) environ() []string {
	return n.programs.environ(n.dir.path,
		"RABBITMQ_CONF_ENV_FILE="+n.dir.join("rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE="+n.dir.join("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES="+n.dir.join("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE="+n.dir.join("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+n.dir.join("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE="+n.dir.join("data"),
		"RABBITMQ_LOG_BASE="+n.dir.join("log"),
		"RABBITMQ_NODENAME="+n.name(),
		"RABBITMQ_DIST_PORT="+strconv.Itoa(n.distPort),
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput +sbwt none +sbwtdcpu none +sbwtdio none",
		// With this the start script becomes the VM instead of forking it, so the
		// VM is the child that dies with us.
		"RABBITMQ_ALLOW_INPUT=true",
		"ERL_EPMD_PORT="+strconv.Itoa(n.epmdPort),
		// These also reach the helper VMs that the broker starts.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
	)
}

func (n *rabbitNode) command(bin, name string, args ...string) *exec.Cmd {
	cmd := Command(filepath.Join(bin, name), args...)
	cmd.Dir, cmd.Env = n.dir.path, n.environ()
	return cmd
}

func (n *rabbitNode) launch(bin, name string, args ...string) (*process, error) {
	return startProcess(name, n.command(bin, name, args...))
}

func (n *rabbitNode) startEpmd(ctx context.Context) error {
	bin, err := firstWith("epmd", n.programs.searchPath())
	if err != nil {
		return err
	}
	if n.epmd, err = n.launch(bin, "epmd", "-address", loopback); err != nil {
		return err
	}
	return n.epmd.await(ctx, func(ctx context.Context) error { return listening(ctx, n.epmdPort) })
}

func (n *rabbitNode) start(ctx context.Context) (err error) {
	if n.beam, err = n.launch(n.programs.bin, "rabbitmq-server"); err != nil {
		return err
	}
	return n.beam.await(ctx, n.serving)
}

func (n *rabbitNode) serving(ctx context.Context) error {
	if err := greetAMQP(ctx, n.url("amqp", n.amqpPort)); err != nil {
		return err
	}
	if err := listening(ctx, n.tlsPort); err != nil {
		return err
	}
	return management(n.url("http", n.managementPort)).call(ctx, http.MethodGet, "/api/overview", nil, nil)
}

func (n *rabbitNode) url(scheme string, port int) string {
	return fmt.Sprintf("%s://%s:%s@%s", scheme, adminName, n.password, address(port))
}

func (n *rabbitNode) kill() error {
	return n.beam.kill()
}

func (n *rabbitNode) restart(ctx context.Context) error {
	if err := n.beam.stop(ctx, syscall.SIGTERM); err != nil {
		return err
	}
	return n.start(ctx)
}

// close kills the node: a clean stop takes seconds, and the data is about to go.
func (n *rabbitNode) close() error {
	defer n.ports.release()
	return errors.Join(n.beam.kill(), n.epmd.kill(), n.dir.Close())
}

// greetAMQP logs in and out.
func greetAMQP(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}})
	if err != nil {
		return err
	}
	return conn.Close()
}
