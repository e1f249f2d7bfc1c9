package chaos

import (
	"context"
	"fmt"
	"strings"
	"time"

	"coroner/internal/pace"
)

const maxSampleInterval = 5 * time.Second

// Soak is a run of one replica on one node, without faults.
type Soak struct {
	Setup
	Duration time.Duration
	// Paths are fetched from the replica before each sample, logged in with the CORONER_ADMIN_TOKEN in Env.
	Paths []string
}

// SoakResult is that of a soak.
type SoakResult struct {
	Confirmed, Republished, Posted, Alerts int
	Trends                                 []Trend
	Findings                               Findings
}

// Run returns an error only if the soak could not be carried out before ctx ended.
func (k Soak) Run(ctx context.Context) (r SoakResult, err error) {
	err = withStage(ctx, k.Setup, 1, 1, func(s *stage) error {
		stopPublishing := s.startPublishing(ctx)
		samples, err := k.sample(ctx, s.replicas[0])
		if stopPublishing(); err != nil {
			return err
		}
		if r.Findings, err = settle(ctx, func() (Findings, error) { return s.checkWork(ctx, &r) }); err != nil {
			return err
		}
		for i, g := range gauges {
			r.Trends = append(r.Trends, g.judge(samples[i], r.Findings))
		}
		s.retire(r.Findings)
		return nil
	})
	return r, err
}

// sample returns the readings of each gauge.
func (k Soak) sample(ctx context.Context, r *replica) ([][]float64, error) {
	visitor, err := newVisitor(ctx, r)
	if err != nil {
		return nil, err
	}
	interval := min(k.Duration/minSamples, maxSampleInterval)
	samples := make([][]float64, len(gauges))
	for n, started := 1, time.Now(); n <= int(k.Duration/interval); n++ {
		if !pace.Sleep(time.Until(started.Add(time.Duration(n)*interval)), ctx.Done()) {
			return nil, ctx.Err()
		}
		for _, path := range k.Paths {
			if err := visitor.get(ctx, path); err != nil {
				return nil, err
			}
		}
		var line []string
		for i, g := range gauges {
			value := r.process.Metric(g.metric)
			if value == 0 {
				return nil, fmt.Errorf("/metrics did not give %s: %s", g.metric, lastLines(r.process))
			}
			samples[i], line = append(samples[i], value), append(line, fmt.Sprintf("%.1f %s", value/g.unit, g.name))
		}
		if n%minSamples == 0 {
			k.Logf("%s", strings.Join(line, ", "))
		}
	}
	return samples, nil
}

// checkWork proves that the replica was not flat for being idle. It reads no letters, since retention may have deleted them.
func (s *stage) checkWork(ctx context.Context, r *SoakResult) (Findings, error) {
	a, err := s.account()
	if err != nil {
		return nil, err
	}
	var counted int
	if err := s.site.SQL.QueryRow(ctx, `SELECT coalesce(sum(letters), 0) FROM coroner.deaths_per_minute`).Scan(&counted); err != nil {
		return nil, err
	}
	r.Confirmed, r.Republished, r.Posted, r.Alerts = a.owed, len(a.resent), len(a.posted), len(s.alerts.Posts())
	return a.checkWork(counted), nil
}

func (a *account) checkWork(counted int) Findings {
	findings, posted := Findings{}, map[string]bool{}
	for _, p := range a.posted {
		posted[p.messageID] = true
	}
	for i, confirmed := range a.confirmed {
		switch m := message(i); {
		case !confirmed:
		case m.stream() == orders && !a.recovered[m]:
			findings.add(NotResent, "%s", m.id())
		case m.stream() == payments && !posted[m.id()]:
			findings.add(NotPosted, "%s", m.id())
		}
	}
	if counted < a.owed || counted == 0 {
		findings[Lost] = Finding{max(a.owed-counted, 1), []string{fmt.Sprintf("%d messages made %d letters", a.owed, counted)}}
	}
	if len(a.alerted) == 0 {
		findings.add(NotAlerted, "no alert came")
	}
	return findings
}
