package harness

import (
	"errors"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// App plays the application that consumes a queue.
type App struct {
	client  *Client
	handled atomic.Int64
	done    chan struct{}
}

// StartApp calls accepts for each delivery in turn, and acknowledges or rejects
// it accordingly. With a prefetch of zero, deliveries need no acknowledgement.
func StartApp(url, queue string, prefetch int, accepts func(amqp.Delivery) bool) (*App, error) {
	client, err := Dial(url)
	if err != nil {
		return nil, err
	}
	var deliveries <-chan amqp.Delivery
	if err = client.Qos(prefetch, 0, false); err == nil {
		deliveries, err = client.Consume(queue, "app", prefetch == 0, false, false, false, nil)
	}
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	app := &App{client: client, done: make(chan struct{})}
	go func() {
		defer close(app.done)
		for d := range deliveries {
			// A failure closes the channel, which ends the loop.
			if accepted := accepts(d); prefetch > 0 && accepted {
				_ = d.Ack(false)
			} else if prefetch > 0 {
				_ = d.Reject(false)
			}
			app.handled.Add(1)
		}
	}()
	return app, nil
}

// Handled returns how many deliveries the app has dealt with.
func (a *App) Handled() int { return int(a.handled.Load()) }

// Stop deals with the deliveries in hand, and disconnects. It may be called again.
func (a *App) Stop() {
	_ = a.client.Cancel("app", false) // a test may have killed the broker
	<-a.done
	_ = a.client.Close()
}
