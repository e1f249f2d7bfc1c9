package ops

import "fmt"

// Fault says why a request is refused.
type Fault int

// The faults.
const (
	Invalid      Fault = iota // it is badly put
	Unidentified              // it has no token, or a wrong one
	Forbidden                 // its token does not allow it
	Missing                   // what it names does not exist, as far as its token can see
	Conflict                  // what it names is in the wrong state
	Reused                    // its idempotency key was given with another request
	TooLarge
	TooOften
)

// Refusal is an error whose text is meant for whoever made the request.
type Refusal struct {
	Fault Fault
	text  string
}

// Refuse makes a Refusal.
func Refuse(fault Fault, format string, args ...any) error {
	return &Refusal{fault, fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.text }
