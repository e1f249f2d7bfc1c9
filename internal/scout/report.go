// Package scout watches the management API of each source for `coroner serve`.
package scout

import (
	"time"

	"coroner/internal/doctor"
)

// Report is the latest look at one source. It must not be changed.
type Report struct {
	Source string
	// At is when Doctor was made. Both are zero until a look has succeeded.
	At     time.Time
	Doctor *doctor.Report
	// Err is why the latest look failed, in which case Doctor is from an earlier one. It holds no secret.
	Err error
}
