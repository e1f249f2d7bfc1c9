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

// digest encodes all but the body into envelope, an empty buffer.
func digest(envelope []byte, dlq DLQ, m Message, header *wire.Header, diedAt time.Time) Digest {
	body := xxh3.Hash128(m.Body).Bytes()
	envelope = append(envelope, body[:]...)
	for _, name := range [...]string{dlq.Source, dlq.Vhost, dlq.Queue, m.Exchange, m.RoutingKey} {
		envelope = wire.AppendSized(envelope, name)
	}
	envelope = header.AppendCanonical(envelope, deliveryCounters)

	d := Digest(xxh3.Hash128(envelope).Bytes())
	binary.BigEndian.PutUint32(d[:], uint32(max(diedAt.Unix(), 0)))
	return d
}
