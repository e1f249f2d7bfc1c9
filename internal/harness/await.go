package harness

import (
	"context"
	"fmt"
	"time"
)

// awaitLimit is far beyond any wait in a working system, even on a busy machine.
const awaitLimit = 2 * time.Minute

// Await polls until check reports true or fails, or until ctx or its own limit ends.
func Await(ctx context.Context, what string, check func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, awaitLimit)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if done, err := check(); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		} else if done {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
}
