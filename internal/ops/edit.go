package ops

import (
	"context"
	"fmt"
	"strconv"

	"coroner/archive"
	"coroner/internal/broker"
	"coroner/triage"
)

// OneLetter selects a letter, if it is in scope.
func OneLetter(id int64, scope triage.Scope) *triage.Selector {
	return &triage.Selector{IDs: []int64{id}, Scope: scope, Terms: []triage.Term{{Key: "id", Value: strconv.FormatInt(id, 10)}}}
}

// OpenDraft returns an open letter's message for editing. So that nobody edits
// in vain, it refuses one that a replay with that selector and those options would skip.
func OpenDraft(ctx context.Context, store *archive.Store, d *archive.Dossier, selector *triage.Selector, options ReplayOptions, rules *triage.Rules) (triage.Draft, error) {
	plan, err := PlanReplay(ctx, store, selector, options)
	if err != nil {
		return triage.Draft{}, err
	}
	for why := range plan.Skipped {
		return triage.Draft{}, Refuse(Conflict, "letter %d cannot be sent: %s", d.ID, why)
	}
	draft, err := triage.NewDraft(d.DLQ, d.Message(), &rules.Headers)
	if err != nil {
		err = Refuse(Conflict, "letter %d cannot be sent: %v", d.ID, err)
	}
	return draft, err
}

const (
	leastFrameMax = 4096 // that AMQP allows
	usualFrameMax = 128 << 10
	// sendRoom is for what sending adds to headers: a token, and the frame around them.
	sendRoom = 80
)

// CheckEdit refuses a draft that would not reach a source's broker as it is shown.
func CheckEdit(ctx context.Context, draft *triage.Draft, rules *triage.Rules, endpoints map[string]broker.Endpoint, source string) error {
	err := checkHeaderSize(ctx, len(draft.Message().Header)+sendRoom, endpoints, source)
	if err != nil {
		return Refuse(Invalid, "the copy cannot be sent: %v; shorten them", err)
	}
	if err := draft.CheckSendable(&rules.Headers); err != nil {
		return Refuse(Invalid, "%v", err)
	}
	return nil
}

// checkHeaderSize goes by RabbitMQ's default if the broker cannot be asked.
func checkHeaderSize(ctx context.Context, size int, endpoints map[string]broker.Endpoint, source string) error {
	if endpoint, found := endpoints[source]; found && size > leastFrameMax {
		ctx, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		if publisher, err := broker.DialPublisher(ctx, endpoint, "coroner edit"); err == nil {
			defer publisher.Close()
			return publisher.Fits(triage.Outgoing{Header: make([]byte, size)})
		}
	}
	if size > usualFrameMax {
		return fmt.Errorf("its headers take %d bytes, and RabbitMQ's default frame_max is %d", size, usualFrameMax)
	}
	return nil
}
