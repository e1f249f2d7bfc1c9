package archive

import (
	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// earlierLetter is a stored letter that a redelivery may be.
type earlierLetter struct {
	id       int64
	original int64 // id, or the letter that it is itself a duplicate of
}

// earlierLetters holds the letters that equal a redelivery in hand and have not
// been delivered yet in its epoch.
type earlierLetters map[triage.Digest][]earlierLetter

// queueEarlierLetters returns a map that is filled when b is sent.
func queueEarlierLetters(b *pgx.Batch, batches []*triage.Batch) earlierLetters {
	var digests [][16]byte
	var epochs []int64
	var copies []int32
	index := map[triage.Digest]int{}
	for _, batch := range batches {
		for _, letter := range batch.Letters {
			if !letter.Message.Redelivered {
				continue
			}
			if i, seen := index[letter.Digest]; seen {
				copies[i]++
				continue
			}
			index[letter.Digest] = len(digests)
			digests, epochs, copies = append(digests, letter.Digest), append(epochs, batch.Subscription.Epoch), append(copies, 1)
		}
	}
	if len(digests) == 0 {
		return nil
	}

	earlier := earlierLetters{}
	var digest [16]byte
	var letter earlierLetter
	// The ORDER BY keeps the plan on the index while the table is too new to have statistics.
	b.Queue(`
		SELECT wanted.digest, p.letter_id, coalesce((SELECT duplicate_of FROM coroner.letter WHERE id = p.letter_id), p.letter_id)
		FROM unnest($1::uuid[], $2::bigint[], $3::int[]) AS wanted (digest, epoch, copies),
		LATERAL (
			SELECT letter_id FROM coroner.payload
			WHERE digest = wanted.digest AND epoch < wanted.epoch
			ORDER BY epoch DESC LIMIT wanted.copies) p`,
		digests, epochs, copies,
	).Query(forEachRow(func() { earlier[digest] = append(earlier[digest], letter) }, &digest, &letter.id, &letter.original))
	return earlier
}

// take removes and returns a stored letter that this one may be.
func (e earlierLetters) take(letter *triage.Letter) (earlierLetter, bool) {
	if !letter.Message.Redelivered || len(e[letter.Digest]) == 0 {
		return earlierLetter{}, false
	}
	matches := e[letter.Digest]
	e[letter.Digest] = matches[1:]
	return matches[0], true
}

// claims moves stored letters into the epoch that has now delivered them, so
// that each accounts for at most one delivery in it.
type claims struct{ ids, epochs []int64 }

func (c *claims) add(id, epoch int64) {
	c.ids, c.epochs = append(c.ids, id), append(c.epochs, epoch)
}

func (c *claims) queue(b *pgx.Batch) {
	if len(c.ids) == 0 {
		return
	}
	b.Queue(`
		UPDATE coroner.payload p SET epoch = claim.epoch
		FROM unnest($1::bigint[], $2::bigint[]) AS claim (id, epoch)
		WHERE p.letter_id = claim.id AND p.letter_id = ANY ($1)`, c.ids, c.epochs)
}
