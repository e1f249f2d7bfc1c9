package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// closeTimeout bounds the wait for the broker to agree to a close.
const closeTimeout = time.Second

// Conn is one connection with one channel. It is never reopened, so a delivery
// tag cannot outlive the channel that gave it.
type Conn struct {
	node       node
	connection *amqp.Connection
	channel    *amqp.Channel
	writer     *lockedWriter
	abort      func()
	closeOnce  func() error
	ended      context.Context
	consumers  int // how many were started; each needs a tag of its own
	consumer   string
}

func (n node) open(ctx context.Context, name string, receiver Receiver) (*Conn, error) {
	socket, stream, err := n.connect(ctx)
	if err != nil {
		return nil, err
	}
	reading, stopReading := context.WithCancel(context.Background())
	c := &Conn{node: n, writer: &lockedWriter{stream: stream}, abort: func() {
		stopReading()
		socket.Close()
	}}
	defer context.AfterFunc(ctx, c.abort)()

	source := bufio.NewReaderSize(&watchedReader{stream, n.heartbeat * 3 / 2}, 32<<10)
	tapped := struct {
		io.Reader
		io.Writer
		io.Closer
	}{&tap{ctx: reading, source: source, receiver: receiver, maxSize: maxMessageBytes}, c.writer, socket}

	config := amqp.Config{Vhost: n.uri.Vhost, Heartbeat: n.heartbeat, Locale: "en_US", Properties: amqp.NewConnectionProperties()}
	config.SASL, _ = n.authentications() // ParseURL checked them
	config.Properties.SetClientConnectionName(name)
	if c.connection, err = amqp.Open(tapped, config); err == nil {
		c.channel, err = c.connection.Channel()
	}
	if err != nil {
		c.abort()
		return nil, err
	}
	c.closeOnce = sync.OnceValue(c.close)
	return c, nil
}

// connect returns the TCP socket, and the stream above it that carries AMQP.
func (n node) connect(ctx context.Context) (socket, stream net.Conn, err error) {
	config, err := n.tlsConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("the URL %w", err)
	}
	socket, err = new(net.Dialer).DialContext(ctx, "tcp", n.address())
	if err != nil || config == nil {
		return socket, socket, err
	}
	secured := tls.Client(socket, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, nil, err
	}
	return socket, secured, nil
}

// lockedWriter lets a Publisher write beside the library, whose own frames are
// small enough to come whole in one write.
type lockedWriter struct {
	mu     sync.Mutex
	stream io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stream.Write(p)
}

// watchedReader fails a read that outlasts the broker's heartbeats. The clock
// runs only during a read, so pausing for memory does not trip it.
type watchedReader struct {
	conn    net.Conn
	silence time.Duration
}

func (w *watchedReader) Read(p []byte) (int, error) {
	if err := w.conn.SetReadDeadline(time.Now().Add(w.silence)); err != nil {
		return 0, err
	}
	return w.conn.Read(p)
}

// watch sees to Done and Err. It first calls onLost if the connection ends without our asking.
func (c *Conn) watch(onLost func()) {
	ended, end := context.WithCancelCause(context.Background())
	c.ended = ended
	closed := c.channel.NotifyClose(make(chan *amqp.Error, 1))
	cancelled := c.channel.NotifyCancel(make(chan string, 2)) // a resize has two consumers
	onClose := func(err *amqp.Error) {
		if err != nil && (!err.Server || !err.Recover) {
			onLost()
		}
		end(explainClose(err))
	}
	go func() {
		select {
		case err := <-closed:
			onClose(err)
		case _, open := <-cancelled:
			if open {
				end(ErrCancelled)
			} else {
				onClose(<-closed)
			}
		}
	}()
}

// Done is closed when the channel has closed or the broker has cancelled the consumer.
func (c *Conn) Done() <-chan struct{} { return c.ended.Done() }

// Err says why Done is closed, or is nil.
func (c *Conn) Err() error { return context.Cause(c.ended) }

// Close closes the channel and then the connection, so that the broker acts on
// an ack sent just before. It returns nil only if the broker confirmed that.
// It ends any call in progress, and may itself be called more than once.
func (c *Conn) Close() error { return c.closeOnce() }

func (c *Conn) close() error {
	defer c.abort()
	defer time.AfterFunc(closeTimeout, c.abort).Stop()
	err := c.Err()
	if closeErr := c.channel.Close(); err == nil {
		err = closeErr
	}
	c.connection.Close()
	return err
}
