package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"coroner/internal/harness"
	"coroner/internal/web/api"
)

// pageReads are timed as pages and through the API, unless they start with one of the two.
// {large} is a letter of 15 MiB, {largest} the largest group, and {replay} the latest replay.
var pageReads = []string{
	"page /", "page /?range=24h", "page /?range=30d", "page /?origin=orders-3", "page /?dlq=*-3*", "page /?state=open",
	"/groups/7", "/groups/{largest}", "/letters?group={largest}", "page /metrics", "/letters", "/letters?group=7", "/letters?origin=orders-3&until=5h", "/letters?state=archived", "/letters/77", "/letters/{large}",
	"page /letters/77/edit", "/replays", "/replays/{replay}", "/silences", "/webhooks", "/doctor", "/audit",
	"api /groups", "api /groups?state=open", "api /deaths", "api /deaths?range=30d", "api /dlqs", "api /letters/77/draft", "api /letters/77/body",
}

// timePages gives the 95th percentile of each read, one at a time, for a token that reaches all groups and one that reaches a tenth.
func (s *store) timePages(ctx context.Context) (_ string, err error) {
	admin, team := rand.Text(), rand.Text()
	settings := s.Settings
	defer func() { s.Settings = settings }()
	s.Settings.Extra = []string{"CORONER_ADMIN_TOKEN=" + admin}
	if err := s.Configure("tokens: [{name: team, role: admin, owners: [team], token: " + team + "}]"); err != nil {
		return "", err
	}
	p, err := s.Start("serve")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, p.Stop()) }()
	ids, err := s.preparePages(ctx)
	if err != nil {
		return "", err
	}
	var lines []string
	worst := 0.0
	for _, who := range []struct {
		name, token string
		reads       []string
	}{{"", admin, pageReads}, {", limited", team, []string{"page /", "page /?range=30d", "/letters", "/replays", "/audit"}}} {
		v := s.Visit(who.token)
		if err := v.LogIn(ctx, who.token); err != nil {
			return "", err
		}
		for _, read := range who.reads {
			only, path, _ := strings.Cut(read, "/")
			var times []string
			for _, way := range [][2]string{{"page ", "/"}, {"api ", api.Prefix + "/"}} {
				if only != "" && only != way[0] {
					continue
				}
				ms, err := timeGet(ctx, v, way[1]+ids.Replace(path))
				if err != nil {
					return "", err
				}
				times, worst = append(times, fmt.Sprintf("%s%.0f ms", way[0], ms)), max(worst, ms)
			}
			lines = append(lines, "/"+path+who.name+": "+strings.Join(times, ", "))
		}
	}
	return fmt.Sprintf("worst p95 %.0f ms\n    %s", worst, strings.Join(lines, "\n    ")), nil
}

// preparePages stores a large letter and gives some groups an owner. It returns what fills in pageReads.
func (s *store) preparePages(ctx context.Context) (*strings.Replacer, error) {
	s.letters++
	err := s.Client.Send(ctx, s.Settings.Queues[0], 1, harness.Orders("large", 15<<20))
	if err == nil {
		err = harness.Await(ctx, "the large letter", func() (bool, error) {
			stored, err := s.Stored(ctx)
			return stored == s.letters, err
		})
	}
	var large, replay string
	if err == nil {
		err = s.SQL.QueryRow(ctx, `
			WITH owned AS (UPDATE coroner.letter_group SET owner = 'team' WHERE origin_queue = 'orders-3')
			SELECT (SELECT max(id)::text FROM coroner.letter WHERE id < 1000000000), (SELECT max(id)::text FROM coroner.replay)`).Scan(&large, &replay)
	}
	largest, groupErr := s.largestGroup(ctx)
	return strings.NewReplacer("{large}", large, "{largest}", largest, "{replay}", replay), errors.Join(err, groupErr)
}

func timeGet(ctx context.Context, v *harness.Visitor, path string) (p95 float64, err error) {
	samples := make([]float64, 40)
	for i := range samples {
		started := time.Now()
		answer, err := v.Do(ctx, http.MethodGet, path, "")
		if err != nil || answer.Status != http.StatusOK {
			return 0, errors.Join(err, fmt.Errorf("GET %s: status %d", path, answer.Status))
		}
		samples[i] = time.Since(started).Seconds() * 1000
	}
	return quantile(samples, 0.95), nil
}
