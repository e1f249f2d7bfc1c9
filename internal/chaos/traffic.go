package chaos

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
	"coroner/internal/pace"
	"coroner/triage"
)

const (
	publishInterval = 50 * time.Millisecond
	maxBurst        = 1000
	// confirmTimeout outlasts an election and an alarm.
	confirmTimeout = 30 * time.Second
	redialInterval = 200 * time.Millisecond
)

// roam calls session with each URL in turn, until ctx ends.
func roam(ctx context.Context, urls []string, session func(url string)) {
	for i := 0; ctx.Err() == nil; i++ {
		session(urls[i%len(urls)])
		pace.Sleep(redialInterval, ctx.Done())
	}
}

// publish sends new messages at a steady rate until ctx ends. It does not make up for a long stall.
func publish(ctx context.Context, urls []string, rate float64, l *ledger) {
	roam(ctx, urls, func(url string) {
		client, err := harness.Dial(url)
		if err != nil {
			return
		}
		defer client.Close()
		returns := client.NotifyReturn(make(chan amqp.Return, maxBurst))
		for paid := time.Now(); err == nil && pace.Sleep(publishInterval, ctx.Done()); {
			n := int(time.Since(paid).Seconds() * rate)
			if paid = paid.Add(pace.Cost(n, rate)); n > 0 {
				err = publishBurst(client, returns, min(n, maxBurst), l)
			}
		}
	})
}

func publishBurst(client *harness.Client, returns <-chan amqp.Return, n int, l *ledger) error {
	ctx, cancel := context.WithTimeout(context.Background(), confirmTimeout)
	defer cancel()
	const mandatory = true
	first := l.issue(n)
	var pending []*amqp.DeferredConfirmation
	var err error
	for m := first; len(pending) < n && err == nil; m++ {
		var confirm *amqp.DeferredConfirmation
		if confirm, err = client.PublishWithDeferredConfirmWithContext(ctx, "", m.stream().origin, mandatory, false, m.publishing()); err == nil {
			pending = append(pending, confirm)
		}
	}
	var confirmed []message
	for i, confirm := range pending {
		if accepted, _ := confirm.WaitContext(ctx); accepted {
			confirmed = append(confirmed, first+message(i))
		}
	}
	if len(returns) > 0 {
		return errors.New("the broker confirmed a message that it did not route")
	}
	l.confirm(confirmed)
	return errors.Join(err, ctx.Err())
}

// consumeOrders plays the application, which rejects every order until Coroner re-publishes it.
func consumeOrders(ctx context.Context, urls []string, l *ledger) {
	const prefetch = 500
	roam(ctx, urls, func(url string) {
		app, err := harness.StartApp(url, orders.origin, prefetch, func(d amqp.Delivery) bool {
			token, isResend := d.Headers[triage.SendHeader].(string)
			return isResend && l.receive(triage.ParseSendID(token).LetterID, d.MessageId, d.Body)
		})
		if err != nil {
			return
		}
		defer app.Stop()
		select {
		case <-app.Done():
		case <-ctx.Done():
		}
	})
}
