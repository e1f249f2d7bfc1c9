package consumer

const (
	maxWindow = 2048
	// windowBytes is the most that a window should make the broker load at once.
	// RabbitMQ counts a window in messages alone.
	windowBytes = 32 << 20
)

// nextWindow returns the window to use after a commit. It doubles only a window
// that was filled, so a DLQ with a trickle of letters keeps a small one.
// It shrinks only when twice too large, so that mixed sizes do not make it flap.
func nextWindow(window, unacknowledged, meanSize int) int {
	fits := max(windowBytes/max(meanSize, 1), 2)
	switch {
	case window > 2*fits:
		return fits
	case unacknowledged >= window && 2*window <= fits:
		return min(2*window, maxWindow)
	default:
		return window
	}
}
