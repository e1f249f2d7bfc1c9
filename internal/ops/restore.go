package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"coroner/archive"
	"coroner/internal/broker"
	"coroner/triage"
)

// Restoration is a frozen set of letters to be put back in their DLQs.
type Restoration struct {
	Homes    []*Home
	Erased   int // selected letters that have no payload to put back
	selector *triage.Selector
}

// Home is a DLQ, and the letters that go back to it.
type Home struct {
	triage.DLQStatus
	Letters int
	// Failures has an error for each that could not be put back.
	Failures []error

	endpoint broker.Endpoint
	windows  [][]int64
	bytes    int // of the last window
}

// PlanRestore chooses the selected letters, by default those that are open. It
// fails if any of their DLQs is being drained, or is on a broker that is not in endpoints.
func PlanRestore(ctx context.Context, store *archive.Store, selector *triage.Selector, endpoints map[string]broker.Endpoint) (*Restoration, error) {
	const windowLetters, windowBytes = 1000, 8 << 20
	r := &Restoration{}
	r.selector, _ = within(selector, "", triage.Open)
	homes := map[int32]*Home{}
	err := store.Choose(ctx, r.selector, func(c archive.Chosen) {
		if c.IsErased {
			r.Erased++
			return
		}
		h := homes[c.DLQID]
		if h == nil {
			h = &Home{DLQStatus: triage.DLQStatus{ID: c.DLQID}}
			homes[c.DLQID], r.Homes = h, append(r.Homes, h)
		}
		if h.bytes += c.Size; h.Letters == 0 || len(h.windows[len(h.windows)-1]) == windowLetters || h.bytes > windowBytes {
			h.windows, h.bytes = append(h.windows, nil), c.Size
		}
		h.windows[len(h.windows)-1], h.Letters = append(h.windows[len(h.windows)-1], c.ID), h.Letters+1
	})
	for _, h := range r.Homes {
		if err = cmp.Or(err, h.check(ctx, store)); err != nil {
			break
		}
		var found bool
		if h.endpoint, found = endpoints[h.Source]; !found || h.endpoint.Vhost() != h.Vhost {
			err = fmt.Errorf("the settings have no source %s with the vhost %q; set CORONER_AMQP_URL, or CORONER_CONFIG", h.Source, h.Vhost)
		}
	}
	return r, err
}

// check reads how the DLQ stands, and fails if what is put in it would be taken straight back.
func (h *Home) check(ctx context.Context, store *archive.Store) error {
	dlqs, err := store.DLQs(ctx)
	if at := slices.IndexFunc(dlqs, func(d triage.DLQStatus) bool { return d.ID == h.ID }); at >= 0 {
		h.DLQStatus = dlqs[at]
	}
	if err == nil && h.Holder.Token != "" {
		return fmt.Errorf("%q is being drained, so the letters would come straight back; stop `coroner serve`, or first run: coroner pause --source %s -- %s",
			h.Queue, triage.ShellWord(h.Source), triage.ShellWord(h.Queue))
	}
	return err
}

// Apply publishes the letters, archives those that the broker confirms, and returns how many that is, also with an error.
func (r *Restoration) Apply(ctx context.Context, store *archive.Store, act triage.Act) (restored int, err error) {
	entry, err := store.Log(ctx, act, "restore", r.selector.String())
	move := archive.Move{From: r.selector.States, To: triage.Archived, Why: "restored to its DLQ", Entry: entry}
	for i := 0; i < len(r.Homes) && err == nil; i++ {
		var n int
		n, err = r.Homes[i].restore(ctx, store, move)
		restored += n
	}
	return restored, err
}

func (h *Home) restore(ctx context.Context, store *archive.Store, move archive.Move) (restored int, err error) {
	publisher, err := broker.DialPublisher(ctx, h.endpoint, "coroner restore")
	if err != nil {
		return 0, err
	}
	defer publisher.Close()
	defer context.AfterFunc(ctx, func() { publisher.Close() })()
	if _, err := publisher.Look(h.Queue); err != nil {
		return 0, err
	}
	doubt, err := publisher.Bind(triage.ReplayExchange(h.Queue), h.Queue)
	for i := 0; i < len(h.windows) && err == nil; i++ {
		var confirmed []int64
		if err = h.check(ctx, store); err == nil {
			confirmed, err = h.publish(ctx, store, publisher, h.windows[i], move.From, doubt)
		}
		// What the broker has confirmed is recorded even after Ctrl-C.
		n, moveErr := store.MoveLetters(context.WithoutCancel(ctx), confirmed, move)
		restored, err = restored+n, errors.Join(err, moveErr)
	}
	return restored, err
}

func (h *Home) publish(ctx context.Context, store *archive.Store, publisher *broker.Publisher, ids []int64, states []triage.State, doubt error) (confirmed []int64, err error) {
	letters, err := store.Contents(ctx, ids)
	var messages []triage.Outgoing
	var sent []int64
	for _, letter := range letters {
		message, unfit := triage.Restore(letter.Message(), publisher.User())
		if letter.ErasedAt != nil {
			unfit = errors.New("its payload is erased")
		}
		if unfit = cmp.Or(unfit, publisher.Fits(message)); unfit != nil {
			h.Failures = append(h.Failures, fmt.Errorf("letter %d was not restored: %w", letter.ID, unfit))
		} else if slices.Contains(states, letter.State) {
			messages, sent = append(messages, message), append(sent, letter.ID)
		}
	}
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fates, err := publisher.Publish(triage.ReplayExchange(h.Queue), messages)
	for i, fate := range fates {
		switch fate {
		case broker.Accepted:
			confirmed = append(confirmed, sent[i])
		case broker.Nacked:
			err = cmp.Or(err, fmt.Errorf("%q nacked a message, as a queue does when it is full", h.Queue))
		case broker.Returned:
			err = cmp.Or(err, doubt)
		}
	}
	return confirmed, err
}
