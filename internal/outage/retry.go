package outage

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// NewBackOff returns the waits between attempts on a server that is failing.
func NewBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, MaxInterval: 3 * time.Second, Multiplier: 2, RandomizationFactor: 0.3,
	}
}

// Retry calls until that succeeds or ctx ends, and reports each failure.
func Retry(ctx context.Context, report func(error), call func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, call() },
		backoff.WithBackOff(NewBackOff()), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { report(err) }))
	return err
}
