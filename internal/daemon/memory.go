package daemon

import (
	"os"
	"runtime/debug"
)

// tuneCollector trades some memory for time while the heap is small, as it is
// with ordinary letters, and stops doing so with large ones. GOGC and GOMEMLIMIT win.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(128 << 20)
	}
}
