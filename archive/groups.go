package archive

import (
	"context"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// groupSet finds the ids of the groups that some letters belong to. Nothing is
// cached between saves, so a database restored from a backup cannot be given
// ids that it does not have.
type groupSet struct {
	keys   []triage.GroupKey // in order of arrival
	prints map[triage.GroupKey]groupPrints
	ids    map[triage.Fingerprint]int64
}

type groupPrints struct{ own, family triage.Fingerprint }

func newGroupSet(batches []*triage.Batch) *groupSet {
	g := &groupSet{prints: map[triage.GroupKey]groupPrints{}, ids: map[triage.Fingerprint]int64{}}
	for _, batch := range batches {
		for _, letter := range batch.Letters {
			key := letter.Group(batch.Subscription.Source)
			if _, seen := g.prints[key]; !seen {
				g.keys = append(g.keys, key)
				g.prints[key] = groupPrints{key.Fingerprint(), key.Family()}
			}
		}
	}
	return g
}

// id returns the key's own group, or else its overflow group, or else zero.
func (g *groupSet) id(key triage.GroupKey) int64 {
	prints := g.prints[key]
	if id, ok := g.ids[prints.own]; ok {
		return id
	}
	return g.ids[prints.family]
}

func (g *groupSet) queueLookup(b *pgx.Batch) {
	fingerprints := make([][16]byte, 0, 2*len(g.keys))
	for _, prints := range g.prints {
		fingerprints = append(fingerprints, prints.own, prints.family)
	}
	var fingerprint [16]byte
	var id int64
	b.Queue(`SELECT fingerprint, id FROM coroner.letter_group WHERE fingerprint = ANY ($1::uuid[])`, fingerprints).
		Query(forEachRow(func() { g.ids[fingerprint] = id }, &fingerprint, &id))
}

// createMissing commits the groups that the lookup did not find. It goes round
// again for those whose ordinal another writer took first.
func (g *groupSet) createMissing(ctx context.Context, conn *pgx.Conn) error {
	for {
		var own, families [][16]byte
		var sources, owners, origins, reasons, types, errors []string
		for _, key := range g.keys {
			if g.id(key) == 0 {
				own, families = append(own, g.prints[key].own), append(families, g.prints[key].family)
				sources, origins = append(sources, key.Source), append(origins, key.Origin)
				owners, errors = append(owners, key.Owner), append(errors, key.Error)
				reasons, types = append(reasons, string(key.Reason)), append(types, key.MessageType)
			}
		}
		if len(own) == 0 {
			return nil
		}
		var b pgx.Batch
		queueBegin(&b)
		b.Queue(insertGroups, own, families, sources, origins, reasons, types, triage.MaxGroups, owners, errors)
		b.Queue(`COMMIT`)
		g.queueLookup(&b)
		if err := conn.SendBatch(ctx, &b).Close(); err != nil {
			return err
		}
	}
}

// insertGroups numbers new groups within their family. The first past the
// limit becomes the overflow group, and the rest are not made.
const insertGroups = `
	INSERT INTO coroner.letter_group (fingerprint, family, ordinal, source, owner, origin_queue, reason, message_type, error)
	SELECT CASE WHEN ordinal <= $7 THEN fingerprint ELSE family END, family, ordinal,
	       source, nullif(owner, ''), nullif(origin, ''), reason, CASE WHEN ordinal <= $7 THEN nullif(message_type, '') END,
	       CASE WHEN ordinal <= $7 THEN nullif(error, '') END
	FROM (
		SELECT wanted.*,
		       row_number() OVER (PARTITION BY family ORDER BY arrival)
		         + (SELECT coalesce(max(ordinal), 0) FROM coroner.letter_group g WHERE g.family = wanted.family) AS ordinal
		FROM unnest($1::uuid[], $2::uuid[], $3::text[], $4::text[], $5::text[], $6::text[], $8::text[], $9::text[])
		     WITH ORDINALITY AS wanted (fingerprint, family, source, origin, reason, message_type, owner, error, arrival)
		WHERE NOT EXISTS (SELECT FROM coroner.letter_group g WHERE g.fingerprint = wanted.fingerprint)
	) numbered
	WHERE ordinal <= $7 + 1
	ORDER BY numbered.family, ordinal
	ON CONFLICT DO NOTHING`
