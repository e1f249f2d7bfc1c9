package archive

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"coroner/triage"
)

// RecordFormat is the version of a Record's JSON form. Every later release must read it.
const RecordFormat = 1

// Record is a letter as it is exported. Its JSON form is public.
type Record struct {
	Format int `json:"format"`
	Letter
	Store string `json:"store"` // that exported it, and where ID holds
	// FirstID and ReceivedAt identify the letter in any store.
	FirstID  int64     `json:"first_id"`
	Parent   RecordKey `json:"parent,omitzero"`
	Original RecordKey `json:"original,omitzero"` // that it may be a duplicate of

	// These and the body are the message. Headers and Properties are only there to be read.
	DLQExchange   []byte `json:"dlq_exchange_base64,omitzero"`
	DLQRoutingKey []byte `json:"dlq_routing_key_base64,omitzero"`
	HeaderFrame   []byte `json:"header_frame_base64,omitzero"`

	letter *triage.Letter // from Prepare
}

// RecordKey identifies a letter in any store: its id in the one that received it, and when that was.
type RecordKey struct {
	FirstID    int64     `json:"first_id"`
	ReceivedAt time.Time `json:"received_at"`
}

// comparable returns the key in the one form that a map can go by.
func (k RecordKey) comparable() RecordKey {
	return RecordKey{k.FirstID, time.UnixMicro(k.ReceivedAt.UnixMicro()).UTC()}
}

func (r *Record) key() RecordKey { return RecordKey{r.FirstID, r.ReceivedAt}.comparable() }

func (r *Record) dlq() triage.DLQ { return triage.DLQ{Source: r.Source, Vhost: r.Vhost, Queue: r.DLQ} }

// Prepare checks a record that was read, and makes it ready for Import. Its errors complete a sentence about the record.
func (r *Record) Prepare() error {
	if err := r.check(); err != nil {
		return err
	}
	content := cmp.Or(r.Content, &Content{})
	if r.ErasedAt != nil {
		content, r.HeaderFrame = &Content{}, nil
	}
	l := triage.Examine(r.dlq(), triage.Message{
		Exchange: string(r.DLQExchange), RoutingKey: string(r.DLQRoutingKey), Header: string(r.HeaderFrame), Body: content.Body,
	})
	// The store that received it knew more than the message says: its parent, and the settings.
	examined := l.Verdict
	l.Reason, l.Origin, l.RoutingKey, l.DeathCount, l.Looping = r.Reason, r.OriginQueue, r.RoutingKey, r.DeathCount, r.Looping
	l.Exchange, l.HasExchange = *cmp.Or(r.OriginExchange, new("")), r.OriginExchange != nil
	if diedAt := *cmp.Or(r.DiedAt, &time.Time{}); !diedAt.Equal(l.DiedAt) {
		l.DiedAt = diedAt
	}
	if l.Verdict != examined && l.Implied != triage.ImpliedNone {
		headers, _ := triage.HeaderJSON(l.Message.Header)
		l.Implied, l.Headers = triage.ImpliedNone, string(headers)
	}
	l.MessageID, l.CorrelationID, l.MessageType, l.Caveat = r.MessageID, r.CorrelationID, r.MessageType, r.Caveat
	l.Framework, l.ErrorType, l.ErrorMessage = content.Framework, triage.CleanText(content.ErrorType), triage.CleanText(content.ErrorMessage)
	l.Error, l.Owner, l.Attempt = r.Error, r.Owner, r.Attempt
	if r.Route != "" {
		l.Route = &triage.Route{Rule: triage.Rule{Name: r.Route}}
	}
	if r.letter = l; r.State == triage.Scheduled {
		r.State, r.LastError = triage.Open, "it was scheduled when it was exported, and may have been sent since"
	}
	return nil
}

func (r *Record) check() error {
	const maxNameBytes, maxNumber = 1024, 1 << 30
	switch {
	case r.Format > RecordFormat:
		return fmt.Errorf("has format %d, and this coroner reads up to %d; use a later release", r.Format, RecordFormat)
	case r.Format < 1:
		return errors.New(`has no "format", so it is not from ` + "`coroner export`")
	case r.FirstID <= 0 || r.ReceivedAt.Unix() <= 0 || r.Source == "" || r.DLQ == "":
		return errors.New("lacks first_id, received_at, source or dlq")
	case !slices.Contains(triage.States, r.State) || !slices.Contains(triage.Reasons, r.Reason):
		return errors.New("has a state or a reason that is not known")
	case r.Attempt < 0 || r.BodySize < 0 || max(r.Attempt, r.BodySize) > maxNumber:
		return errors.New("has an attempt or a body_size that cannot be")
	case r.ErasedAt != nil:
	case r.Content == nil || r.Body == nil || len(r.HeaderFrame) == 0:
		return errors.New("lacks body_base64 or header_frame_base64")
	case len(r.Body) != r.BodySize:
		return fmt.Errorf("has a body of %d bytes, and a body_size of %d", len(r.Body), r.BodySize)
	case max(len(r.DLQExchange), len(r.DLQRoutingKey)) > 255:
		return errors.New("has an exchange or a routing key of over 255 bytes")
	}
	for _, name := range []string{r.Source, r.Vhost, r.DLQ, r.OriginQueue, r.Owner, r.Route} {
		if len(name) > maxNameBytes {
			return fmt.Errorf("has a name of over %d bytes", maxNameBytes)
		}
	}
	for _, text := range []string{
		r.Source, r.Vhost, r.DLQ, r.OriginQueue, r.Owner, r.Route, *cmp.Or(r.OriginExchange, new("")), r.RoutingKey, r.MessageID, r.CorrelationID,
		r.MessageType, r.Error, r.LastError, r.Caveat, cmp.Or(r.Content, &Content{}).Framework,
	} {
		if triage.CleanText(text) != text {
			return errors.New("has a NUL character in a text field")
		}
	}
	return nil
}
