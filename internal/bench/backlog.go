package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
	"coroner/triage"
)

// load is a run of equal dead letters.
type load struct {
	letters int
	size    int
}

// backlog describes DLQs that all hold the same loads, one behind another.
type backlog struct {
	kind    harness.QueueType
	dlqs    int
	reason  triage.Reason
	origin  harness.QueueType // if set, the type of the origins, whose consumer rejects every message
	loads   []load
	extra   []load                 // for the first DLQ alone, and not reshaped
	reshape func(*amqp.Publishing) // if set, changes each message
}

func uniform(kind harness.QueueType, dlqs, letters, size int) backlog {
	return backlog{kind: kind, dlqs: dlqs, reason: triage.Maxlen, loads: []load{{letters, size}}}
}

func (b backlog) perDLQ() int {
	n := 0
	for _, l := range b.loads {
		n += l.letters
	}
	return n
}

func (b backlog) total() int { return b.dlqs*b.perDLQ() + backlog{loads: b.extra}.perDLQ() }

// with runs work on a new site that holds the backlog and an empty, migrated database.
func (b backlog) with(ctx context.Context, servers harness.Servers, work func(*harness.Site) error) (err error) {
	site, err := servers.NewSite(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, site.Close()) }()
	if err := site.Migrate(); err != nil {
		return err
	}
	for i := range b.dlqs {
		if err := b.fill(ctx, site, originName(i)); err != nil {
			return err
		}
	}
	// So that no run pays for writing out the one before it.
	if _, err := site.SQL.Exec(ctx, `CHECKPOINT`); err != nil {
		return err
	}
	return work(site)
}

func originName(i int) string { return fmt.Sprintf("orders-%d", i) }

func (b backlog) fill(ctx context.Context, site *harness.Site, origin string) error {
	dlq := origin + ".dlq"
	if err := site.AddDLQ(dlq, b.kind); err != nil {
		return err
	}
	reshaped := len(b.loads)
	if origin == originName(0) {
		b.loads = slices.Concat(b.loads, b.extra)
	}
	for i, l := range b.loads {
		orders := harness.Orders(fmt.Sprintf("%s-%d", origin, i), l.size)
		messages := func(n int) amqp.Publishing {
			message := orders(n)
			if b.reshape != nil && i < reshaped {
				b.reshape(&message)
			}
			return message
		}
		var err error
		if b.origin != "" {
			err = site.Client.SendAndReject(ctx, origin, b.origin, dlq, l.letters, messages)
		} else {
			err = site.Client.Doom(ctx, b.reason, origin, dlq, l.letters, messages)
		}
		if err != nil {
			return err
		}
	}
	return site.Client.AwaitDepth(ctx, dlq, b.perDLQ())
}

// drain starts Coroner and returns once n letters can be queried. It polls more
// often as the end nears, so that polling costs the drain almost nothing.
func drain(ctx context.Context, site *harness.Site, n int) (*harness.Process, error) {
	return drainFrom(ctx, site, 0, n)
}

// drainFrom is drain for a database that has letters already.
func drainFrom(ctx context.Context, site *harness.Site, already, n int) (*harness.Process, error) {
	started := time.Now()
	coroner, err := site.Start("serve")
	if err != nil {
		return nil, err
	}
	for {
		stored, err := site.Stored(ctx)
		if stored -= already; err != nil || stored >= n {
			return coroner, err
		}
		elapsed := time.Since(started)
		if elapsed > 10*time.Minute {
			return nil, fmt.Errorf("only %d of %d letters were stored:\n%s", stored, n, coroner.Output())
		}
		remaining := time.Duration(float64(elapsed) * float64(n-stored) / float64(max(stored, 1)))
		select {
		case <-time.After(min(max(remaining/3, 2*time.Millisecond), 100*time.Millisecond)):
		case <-coroner.Exited():
			return nil, errors.New(coroner.Output())
		}
	}
}

// finish stops Coroner and checks that it stored exactly the backlog.
func finish(ctx context.Context, site *harness.Site, coroner *harness.Process, n int) error {
	if err := coroner.Stop(); err != nil {
		return err
	}
	var rows, ids int
	err := site.SQL.QueryRow(ctx, `SELECT count(*), count(DISTINCT message_id COLLATE "C") FROM coroner.dead_letters`).Scan(&rows, &ids)
	if err == nil && (rows != n || ids != n) {
		return fmt.Errorf("stored %d letters with %d ids, of %d", rows, ids, n)
	}
	return err
}
