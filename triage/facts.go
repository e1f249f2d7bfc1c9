package triage

import (
	"fmt"
	"strings"
	"time"
)

// QueueFacts is what the management API said of a queue. A limit that the queue
// does not have is nil. Its JSON form is public, and stored.
type QueueFacts struct {
	Queue          string `json:"queue"`
	Type           string `json:"type"`
	TTLMillis      *int64 `json:"ttl_ms,omitzero"`
	MaxLength      *int64 `json:"max_length,omitzero"`
	MaxLengthBytes *int64 `json:"max_length_bytes,omitzero"`
	DeliveryLimit  *int64 `json:"delivery_limit,omitzero"`

	Ready         int64   `json:"ready"`
	Unacked       int64   `json:"unacked"`
	Consumers     int64   `json:"consumers"`
	RedeliverRate float64 `json:"redelivers_per_second"`
	AckRate       float64 `json:"acks_per_second"`

	SeenAt time.Time `json:"seen_at,omitzero"` // set by the store
}

// String gives the numbers, and no name, so it is safe in any markup.
func (f *QueueFacts) String() string {
	var parts []string
	if f.TTLMillis != nil {
		parts = append(parts, "TTL "+FormatDuration(time.Duration(min(*f.TTLMillis, maxDuration.Milliseconds()))*time.Millisecond))
	}
	if f.MaxLength != nil {
		parts = append(parts, "limit "+Plural(*f.MaxLength, "message"))
	}
	if f.MaxLengthBytes != nil {
		parts = append(parts, "limit "+Plural(*f.MaxLengthBytes, "byte"))
	}
	if f.DeliveryLimit != nil {
		parts = append(parts, "delivery limit "+FormatCount(*f.DeliveryLimit))
	}
	return strings.Join(append(parts, fmt.Sprintf("%s ready, %s unacknowledged, %s, %s acks and %s redeliveries a second",
		FormatCount(f.Ready), FormatCount(f.Unacked), Plural(f.Consumers, "consumer"), FormatRate(f.AckRate), FormatRate(f.RedeliverRate))), ", ")
}
