package archive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Match is how a letter answers a search.
type Match int

// The matches.
const (
	Found         Match = iota
	Unsure              // it lacks the texts as far as its body could be searched
	ErasedAlready       // and selected
)

// Search calls visit for each letter that is selected, or may be. It looks harder for
// the selector's Contains than other queries do: see triage.Needles.
func (s *Store) Search(ctx context.Context, selector *triage.Selector, visit func(int64, Match)) error {
	needles, rest := triage.Needles(selector.Contains), *selector
	rest.Contains = nil
	q := &query{Selector: &rest}
	places := []string{"true"}
	if len(needles) > 0 {
		edited, err := s.editedWith(ctx, needles)
		if err != nil {
			return err
		}
		places = []string{"l.id = ANY (" + q.param(edited) + "::bigint[])"}
	}
	for _, text := range needles {
		raw := q.param([]byte(text)) + "::bytea"
		places = append(places, "position("+raw+" IN p.body) > 0", "position("+raw+" IN p.header_frame) > 0", "position("+raw+" IN p.dlq_routing_key) > 0",
			"strpos(concat_ws(chr(1), l.message_id, l.correlation_id, l.routing_key, l.message_type, l.last_error, p.error_type, p.error_message, "+
				"p.properties, p.headers::text), "+q.param(text)+") > 0")
	}
	var id int64
	var found, isWhole bool
	var frame, body []byte
	err := s.search(ctx, `
		SELECT l.id, found, `+isUnscrubbed+`, CASE WHEN NOT found THEN p.header_frame END, CASE WHEN NOT found THEN p.body END
		FROM coroner.letter l LEFT JOIN coroner.payload p ON p.letter_id = l.id,
		LATERAL (SELECT (`+strings.Join(places, " OR ")+`) IS TRUE OFFSET 0) plainly (found)
		WHERE `+q.where()+`
		  AND (found OR NOT p.body_is_text OR position('\x5c'::bytea IN p.body) > 0 OR position('\x5c'::bytea IN p.header_frame) > 0)`,
		q.args, forEachRow(func() {
			isSure := true
			if !found {
				found, _ = needles.Find(frame)
			}
			if !found {
				found, isSure = needles.Find(body)
			}
			switch {
			case !isWhole:
				visit(id, ErasedAlready)
			case found:
				visit(id, Found)
			case !isSure:
				visit(id, Unsure)
			}
		}, &id, &found, &isWhole, &frame, &body))
	if err != nil {
		return fmt.Errorf("search letters: %w", err)
	}
	return nil
}

// isUnscrubbed is true of a letter until it is erased, also once retention has taken its payload.
const isUnscrubbed = `routing_key IS NOT NULL`

// editedWith returns the letters whose edited copies hold one of the needles.
func (s *Store) editedWith(ctx context.Context, needles triage.Needles) (ids []int64, err error) {
	var id int64
	var header, body []byte
	err = s.search(ctx, `
		SELECT s.letter_id, r.edited_header, r.edited_body
		FROM coroner.replay r JOIN coroner.flow f ON f.replay_id = r.id JOIN coroner.send s ON s.flow_id = f.id
		WHERE r.edited_header IS NOT NULL`, nil, forEachRow(func() {
		headers, _ := triage.HeaderJSON(string(header))
		inHeader, _ := needles.Find(append(header, headers...))
		if inBody, _ := needles.Find(body); inHeader || inBody {
			ids = append(ids, id)
		}
	}, &id, &header, &body))
	if err != nil {
		return nil, fmt.Errorf("search edited messages: %w", err)
	}
	return ids, nil
}

// Kin returns the other attempts and the duplicates of letters that have yet to be erased. Some may be given twice, or be among ids.
func (s *Store) Kin(ctx context.Context, ids []int64) (kin []int64, err error) {
	var id int64
	for part := range slices.Chunk(ids, 10_000) {
		err = s.read(ctx, func(b *pgx.Batch) {
			b.Queue(`
				WITH RECURSIVE kin (id) AS (
					SELECT unnest($1::bigint[])
					UNION
					SELECT next.id FROM kin, LATERAL (
						SELECT unnest(ARRAY[parent_id, duplicate_of]) FROM coroner.letter WHERE id = kin.id
						UNION ALL (SELECT id FROM coroner.letter WHERE parent_id = kin.id OFFSET 0)
						UNION ALL (SELECT id FROM coroner.letter WHERE duplicate_of = kin.id OFFSET 0)) next (id)
					WHERE next.id IS NOT NULL)
				SELECT id FROM coroner.letter WHERE id = ANY (ARRAY(SELECT id FROM kin EXCEPT SELECT unnest($1))) AND `+isUnscrubbed, part,
			).Query(forEachRow(func() { kin = append(kin, id) }, &id))
		})
		if err != nil {
			return nil, fmt.Errorf("look for other attempts: %w", err)
		}
	}
	return kin, nil
}

// Erase commits, for some letters, the removal of their payloads and of what was copied from
// those. It cancels their sends, archives them, and returns their groups, one for each letter.
func (s *Store) Erase(ctx context.Context, ids []int64, entry Entry) (groups []int64, err error) {
	var group int64
	err = s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		groups = nil
		b.Queue(`
			WITH cancelled AS (
				UPDATE coroner.send SET outcome = 'skipped', finished_at = now(), error = 'its letter was erased'
				WHERE letter_id = ANY ($1) AND outcome IS NULL RETURNING flow_id)
			UPDATE coroner.flow SET pending = pending - (SELECT count(*) FROM cancelled WHERE flow_id = id)
			WHERE id = ANY (ARRAY(SELECT DISTINCT flow_id FROM cancelled)) AND replay_id IS NOT NULL`, ids)
		b.Queue(`
			WITH replays AS (
				UPDATE coroner.replay SET selector = regexp_replace(selector, $2, $3, 'g')
				WHERE selector ~ $2 AND id = ANY (ARRAY(
					SELECT replay_id FROM coroner.flow WHERE id = ANY (ARRAY(SELECT DISTINCT flow_id FROM coroner.send WHERE letter_id = ANY ($1)))))
				  AND selector <> regexp_replace(selector, $2, $3, 'g')
				RETURNING id)
			UPDATE coroner.audit SET subject = regexp_replace(subject, $2, $3, 'g')
			WHERE EXISTS (SELECT FROM replays) AND split_part(subject, ':', 1) IN (SELECT 'replay ' || id FROM replays)`,
			ids, triage.ContentTerms, `\1`+triage.ShellWord(triage.Erased))
		Move{From: []triage.State{triage.Open, triage.Scheduled}, To: triage.Archived}.queue(b, ids, new(int))
		b.Queue(`
			WITH gone AS (
				UPDATE coroner.letter
				SET erased_at = coalesce(erased_at, now()), routing_key = NULL, message_id = NULL, correlation_id = NULL, message_type = NULL,
				    last_error = NULL, caveat = NULL
				WHERE id = ANY ($1) AND `+isUnscrubbed+` RETURNING id, group_id), `+dropPayloads+`,
			logged AS (UPDATE coroner.audit SET letters = letters + (SELECT count(*) FROM gone) WHERE id = $2)
			SELECT group_id FROM gone`, ids, int64(entry)).Query(forEachRow(func() { groups = append(groups, group) }, &group))
	})
	if err != nil {
		return nil, fmt.Errorf("erase letters: %w", err)
	}
	return groups, nil
}

// Scrub replaces what matches traces, unless that is "", in notes and selectors. It removes the title of each
// group that has no whole letter left, and is one of groups or matches too. Such a group takes no new letters.
func (s *Store) Scrub(ctx context.Context, groups []int64, traces string) error {
	scrubbed := func(column string) string { return `regexp_replace(` + column + `, $1, $2, 'g')` }
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(`
			UPDATE coroner.letter_group g
			SET fingerprint = gen_random_uuid(),
			    error = CASE WHEN error IS NOT NULL THEN $2 END, message_type = CASE WHEN message_type IS NOT NULL THEN $2 END
			WHERE (id IN (SELECT unnest($3::bigint[])) OR error ~ nullif($1, '') OR message_type ~ nullif($1, ''))
			  AND coalesce(error, message_type) IS NOT NULL
			  AND (SELECT true FROM coroner.letter WHERE group_id = g.id AND erased_at IS NULL LIMIT 1) IS NULL`, traces, triage.Erased, groups)
		b.Queue(`DELETE FROM coroner.proposal`) // each holds its selector, and can be made again
		if traces == "" {
			return
		}
		for _, place := range [...]struct{ table, column string }{
			{"letter_group", "note"}, {"replay", "selector"}, {"replay", "note"}, {"audit", "subject"}, {"audit", "note"}, {"silence", "note"},
		} {
			b.Queue(`UPDATE coroner.`+place.table+` SET `+place.column+` = `+scrubbed(place.column)+` WHERE `+place.column+` ~ $1`, traces, triage.Erased)
		}
		const hasTraces = `term ->> 'key' IN ('error', 'type') AND term ->> 'value' ~ $1`
		b.Queue(`
			UPDATE coroner.silence SET selector = (
				SELECT jsonb_agg(CASE WHEN `+hasTraces+` THEN jsonb_set(term, '{value}', to_jsonb(`+scrubbed("term ->> 'value'")+`)) ELSE term END)
				FROM jsonb_array_elements(selector) term)
			WHERE EXISTS (SELECT FROM jsonb_array_elements(selector) term WHERE `+hasTraces+`)`, traces, triage.Erased)
	})
	if err != nil {
		return fmt.Errorf("erase from titles, notes and selectors: %w", err)
	}
	return nil
}
