package triage

import "time"

// Keep is how long letters are kept after they are received. Zero is for ever.
type Keep struct {
	Letters  time.Duration
	Payloads time.Duration // if set, shorter than Letters
}

// Retention says what is deleted. The zero value deletes nothing.
type Retention struct {
	States map[State]Keep
	// SizeBudget is the bytes above which the store raises an alert, or zero.
	SizeBudget int64
}
