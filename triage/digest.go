package triage

import (
	"coroner/triage/wire"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// Digest is equal for two deliveries of one message from one DLQ.
//
// It is the second of death, then 96 bits of SHA-256. Letters arrive roughly in
// order of death, so an index of digests grows at one end however large it is.
// Digests are stored: a change here stops redeliveries being recognised across
// an upgrade.
type Digest [16]byte

// deliveryCounters are the only headers that change between deliveries.
var deliveryCounters = []string{"x-delivery-count", "x-acquired-count"}

func digest(dlq DLQ, m Message, header *wire.Header, diedAt time.Time) Digest {
	envelope := make([]byte, 0, 1024)
	envelope = binary.BigEndian.AppendUint64(envelope, uint64(len(m.Body)))
	for _, name := range [...]string{dlq.Source, dlq.Vhost, dlq.Queue, m.Exchange, m.RoutingKey} {
		envelope = wire.AppendSized(envelope, name)
	}
	envelope = header.AppendCanonical(envelope, deliveryCounters)

	hash := sha256.New()
	hash.Write(envelope)
	hash.Write(m.Body)

	var d Digest
	binary.BigEndian.PutUint32(d[:], uint32(max(diedAt.Unix(), 0)))
	copy(d[4:], hash.Sum(envelope[:0]))
	return d
}
