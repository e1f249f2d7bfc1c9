package triage

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"coroner/triage/wire"
)

// Digest is equal for two deliveries of one message from one DLQ.
//
// It is the second of death, then 96 bits of XXH3. Letters arrive roughly in
// order of death, so an index of digests grows at one end however large it is.
// Digests are stored: a change here stops redeliveries being recognised across
// an upgrade.
type Digest [16]byte

// deliveryCounters are the only headers that change between deliveries.
var deliveryCounters = []string{"x-delivery-count", "x-acquired-count"}

// digests returns a digest of the message whichever of its source's DLQs it is
// in, and one of it in this DLQ. It encodes all but the body into envelope, an empty buffer.
func digests(envelope []byte, dlq DLQ, m Message, header *wire.Header, diedAt time.Time) (death, delivery Digest) {
	body := xxh3.Hash128(m.Body).Bytes()
	envelope = append(envelope, body[:]...)
	for _, name := range [...]string{dlq.Source, dlq.Vhost, m.Exchange, m.RoutingKey} {
		envelope = wire.AppendSized(envelope, name)
	}
	death = xxh3.Hash128(header.AppendCanonical(envelope, deliveryCounters)).Bytes()
	delivery = xxh3.Hash128(append(append(envelope[:0], death[:]...), dlq.Queue...)).Bytes()
	second := uint32(max(diedAt.Unix(), 0))
	binary.BigEndian.PutUint32(death[:], second)
	binary.BigEndian.PutUint32(delivery[:], second)
	return death, delivery
}
