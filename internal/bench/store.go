package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"coroner/internal/harness"
)

const seedLetters = 100_000

func storeMeasurements(rounds int) []measurement {
	even := uniform(harness.Classic, 10, seedLetters/10, 100)
	even.reshape = ofKinds(100)
	// One group has half of the letters, some of them large. The rest are in 5,000 groups from 500 DLQs.
	skewed := uniform(harness.Classic, 500, 100, 100)
	skewed.reshape, skewed.extra = ofKinds(10), []load{{seedLetters/2 - 10, 100}, {10, 256 << 10}}
	return []measurement{
		even.grown("large store, even", []int{1_000_000, 10_000_000}, rounds),
		skewed.grown("large store, skewed", []int{seedLetters, 10_000_000}, 0),
		skewed.grown("medium store, skewed", []int{1_000_000}, 0),
	}
}

// grown times everything on a store of each size, and then the drain into it for some rounds.
func (b backlog) grown(name string, sizes []int, rounds int) measurement {
	return measurement{name, func(ctx context.Context, servers harness.Servers) (result string, err error) {
		err = b.stored(ctx, servers, "", func(site *harness.Site) error {
			s := &store{Site: site, letters: seedLetters}
			for _, letters := range sizes {
				if err := s.grow(ctx, letters); err != nil {
					return err
				}
				for _, way := range []struct {
					name string
					time func(context.Context) (string, error)
				}{{"commands", s.timeCommands}, {"SQL", s.timeQueries}, {"HTTP", s.timePages}} {
					times, err := way.time(ctx)
					if result += fmt.Sprintf("\n  %d letters, %s: %s", letters, way.name, times); err != nil {
						return fmt.Errorf("%w, after%s", err, result)
					}
				}
			}
			if rounds == 0 {
				return nil
			}
			rates, err := s.compareDrain(ctx, servers, rounds)
			result += "\n  drain: " + rates
			return err
		})
		return result, err
	}}
}

// store is a site whose database has grown from a drained seed.
type store struct {
	*harness.Site
	letters int
}

// copySeed adds the nth copy of the seed, n hours older, with ids that are above any real one.
const copySeed = `
	WITH letters AS (
		INSERT INTO coroner.letter (id, received_at, group_id, death_count, died_at, dlq_id, body_size, header_size, looping, state,
			origin_exchange, routing_key, message_id, message_type)
		SELECT id + $1::int * 1000000000::bigint, received_at - make_interval(hours => $1), group_id, death_count, died_at - make_interval(hours => $1),
		       dlq_id, body_size, header_size, looping, 'open', origin_exchange, routing_key, message_id || '-' || $1, message_type
		FROM coroner.letter WHERE id <= $2 ORDER BY id
		RETURNING group_id, dlq_id, received_at
	), payloads AS (
		INSERT INTO coroner.payload (letter_id, epoch, digest, implied, body_is_text, dlq_exchange, dlq_routing_key, properties, header_frame, body)
		SELECT letter_id + $1 * 1000000000::bigint, epoch, (lpad(to_hex($1), 8, '0') || right(digest::text, 28))::uuid, implied, body_is_text,
		       dlq_exchange, dlq_routing_key, properties, header_frame, body
		FROM coroner.payload WHERE letter_id <= $2)
	INSERT INTO coroner.count_delta (group_id, dlq_id, route, minute, received_at, letters, open, opened)
	SELECT group_id, dlq_id, '', date_trunc('minute', min(received_at)), min(received_at), count(*), count(*), count(*) FROM letters GROUP BY 1, 2`

func (s *store) grow(ctx context.Context, letters int) error {
	for ; s.letters < letters; s.letters += seedLetters {
		if _, err := s.SQL.Exec(ctx, copySeed, s.letters/seedLetters, seedLetters); err != nil {
			return err
		}
	}
	p, err := s.Start("serve")
	if err == nil {
		err = harness.Await(ctx, "the counts to be folded", func() (done bool, err error) {
			err = s.SQL.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM coroner.count_delta)`).Scan(&done)
			return done, err
		})
		err = errors.Join(err, p.Stop())
	}
	for _, upkeep := range []string{`VACUUM ANALYZE`, `CHECKPOINT`} {
		if err == nil {
			_, err = s.SQL.Exec(ctx, upkeep)
		}
	}
	return err
}

// timeCommands gives the median of the quick ones, and one run of each that changes 400,000 letters.
func (s *store) timeCommands(ctx context.Context) (string, error) {
	var lines []string
	const some = "--since 210m --reason maxlen" // the seed and three copies
	largest, err := s.largestGroup(ctx)
	if err != nil {
		return "", err
	}
	for _, c := range []struct {
		command string
		runs    int
	}{
		{"groups", 9}, {"list", 9}, {"list --group 7", 9}, {"list --origin orders-3 --until 5h", 9}, {"list --state archived", 9}, {"show 77", 9},
		{"list --group " + largest, 9}, {"list --dlq orders-3.dlq", 9}, {"list --type kind-3", 9}, {"groups --origin orders-3", 9}, {"groups --state open", 3},
		{"status", 9}, {"replays", 9}, {"webhooks", 9}, {"silence list", 9}, {"erase --id 77 --dry-run", 9}, {"purge --all --dry-run", 3}, {"export --id 77", 9},
		{"list --group " + largest + " --since 30m --contains absent", 3},
		{"groups --since 1h", 3}, {"replay --dry-run " + some, 1}, {"replay --yes --detach " + some, 1}, {"archive " + some, 1}, {"reopen " + some, 1},
	} {
		samples := make([]float64, c.runs)
		for i := range samples {
			took, err := timeCommand(s.Site, strings.Fields(c.command)...)
			if err != nil {
				return "", err
			}
			samples[i] = took.Seconds() * 1000
		}
		lines = append(lines, fmt.Sprintf("%s: %.0f ms", c.command, median(samples)))
	}
	var id, planned, reopened int
	err = s.SQL.QueryRow(ctx, `
		SELECT id, letters, (SELECT letters FROM coroner.audit_log ORDER BY id DESC LIMIT 1) FROM coroner.replays ORDER BY id DESC LIMIT 1`,
	).Scan(&id, &planned, &reopened)
	if err == nil && (planned != min(s.letters/seedLetters, 4)*seedLetters || reopened != planned) {
		err = fmt.Errorf("the commands took %d and %d letters", planned, reopened)
	}
	if err == nil { // so that the next run finds its letters free, and `serve` finds nothing to do
		_, err = s.SQL.Exec(ctx, `TRUNCATE coroner.send, coroner.flow`)
	}
	return strings.Join(lines, "\n    "), err
}

func (s *store) largestGroup(ctx context.Context) (id string, err error) {
	err = s.SQL.QueryRow(ctx, `SELECT id::text FROM coroner.groups ORDER BY letters DESC, id LIMIT 1`).Scan(&id)
	return id, err
}

func (s *store) timeQueries(ctx context.Context) (string, error) {
	var lines []string
	for _, query := range []string{
		`SELECT * FROM coroner.groups WHERE open > 0 ORDER BY last_seen DESC LIMIT 50`,
		`SELECT minute, origin_queue, sum(letters) FROM coroner.deaths_per_minute WHERE minute > now() - interval '1 hour' GROUP BY 1, 2`,
		`SELECT * FROM coroner.dead_letters WHERE id = 77`,
		`SELECT reason, origin_queue, count(*) FROM coroner.dead_letters GROUP BY 1, 2`,
	} {
		started := time.Now()
		if _, err := s.SQL.Exec(ctx, query); err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprintf("%s: %d ms", query, time.Since(started).Milliseconds()))
	}
	return strings.Join(lines, "\n    "), nil
}

func (s *store) compareDrain(ctx context.Context, servers harness.Servers, rounds int) (string, error) {
	b := uniform(harness.Classic, 1, 100_000, 1<<10)
	return compare(rounds, contender{"empty", func() (float64, error) {
		rate, _, err := b.drainRate(ctx, servers, "")
		return rate, err
	}}, contender{"full", func() (rate float64, err error) {
		err = b.with(ctx, servers, func(site *harness.Site) error {
			own := site.SQL
			defer func() { site.SQL = own }()
			site.SQL, site.Settings.DatabaseURL = s.SQL, s.Settings.DatabaseURL
			started := time.Now()
			coroner, err := drainFrom(ctx, site, s.letters, b.total())
			if err != nil {
				return err
			}
			rate, s.letters = perSecond(b.total(), started), s.letters+b.total()
			return coroner.Stop()
		})
		return rate, err
	}})
}
