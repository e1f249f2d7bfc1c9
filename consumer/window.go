package consumer

import "coroner/triage"

const (
	maxWindow = 2048
	// windowBytes is the most that a window should make the broker load at once.
	// RabbitMQ counts a window in messages alone.
	windowBytes = 32 << 20
)

// growth is the factor by which a subscription's window may grow with each commit.
//
// After an unclean end it is two, so that a process that keeps crashing puts
// few messages at risk. After a clean one it is more, which saves time with many
// DLQs: the first crash then costs what it would have cost a second later.
func growth(sub triage.Subscription) int {
	if sub.Unclean > 0 || sub.Faults > 0 {
		return 2
	}
	return 8
}

// nextWindow returns the window to use after a commit. It grows only a window
// that was filled, so a DLQ with a trickle of letters keeps a small one. It
// changes by at least a factor of two, so that mixed sizes do not make it flap.
func nextWindow(window, growth, unacknowledged, meanSize int) int {
	fits := max(windowBytes/max(meanSize, 1), 2)
	switch {
	case window > 2*fits:
		return fits
	case unacknowledged >= window && 2*window <= fits:
		return min(growth*window, fits, maxWindow)
	default:
		return window
	}
}
