package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"

	"coroner/internal/harness"
	"coroner/internal/rig"
)

// Setup is what a campaign and a soak have in common.
type Setup struct {
	Coroner harness.Binary
	Rate    float64 // messages a second
	// Env has further variables for Coroner, as NAME=value, and Config further sections for its file.
	Env    []string
	Config string
	// Management gives Coroner the URL of the first node's management API.
	Management bool
	// LogDir, if set, gets the replicas' logs.
	LogDir string
	Logf   func(format string, args ...any)
}

// stage is the servers, the replicas, and the applications and webhooks around them.
type stage struct {
	Setup
	nodes        rig.BrokerCluster
	postgres     *rig.Postgres
	site         *harness.Site
	urls         []string // of the vhost, at each node
	alerts, feed *harness.Receiver
	replicas     []*replica
	ledger       *ledger
}

// withStage runs play once everything is up and the application is consuming, and leaves nothing behind.
func withStage(ctx context.Context, setup Setup, nodes, replicas int, play func(*stage) error) (err error) {
	s := &stage{Setup: setup, ledger: newLedger(), alerts: harness.NewReceiver("json"), feed: harness.NewReceiver("json")}
	defer func() { err = errors.Join(err, s.close()) }()
	if s.postgres, err = rig.StartKillablePostgres(ctx); err != nil {
		return err
	}
	if s.nodes, err = rig.StartBrokerCluster(ctx, nodes); err != nil {
		return err
	}
	if s.site, err = (harness.Servers{Broker: s.nodes[0], Postgres: s.postgres, Coroner: s.Coroner}).NewSite(ctx); err != nil {
		return err
	}
	s.urls = s.nodes.URLs(s.site.Vhost)
	if err := errors.Join(s.declare(), s.configure(), s.site.Migrate()); err != nil {
		return err
	}
	for i := range replicas {
		if err := s.addReplica(ctx, i); err != nil {
			return err
		}
	}
	s.Logf("RabbitMQ %s is up (nodes: %d), and so is Coroner (replicas: %d)", s.nodes[0].Version, nodes, replicas)
	defer background(ctx, func(ctx context.Context) { consumeOrders(ctx, s.urlsFrom(1), s.ledger) })()
	return play(s)
}

// background runs work until the function that it returns is called, which waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *stage) startPublishing(ctx context.Context) (stop func()) {
	return background(ctx, func(ctx context.Context) { publish(ctx, s.urls, s.Rate, s.ledger) })
}

// urlsFrom starts with another node for each i.
func (s *stage) urlsFrom(i int) []string {
	i %= len(s.urls)
	return slices.Concat(s.urls[i:], s.urls[:i])
}

// declare makes each DLQ through another node, which becomes its leader. They keep the default delivery limit.
func (s *stage) declare() error {
	for i, dlq := range dlqs {
		client, err := harness.Dial(s.urlsFrom(i)[0])
		if err != nil {
			return err
		}
		err = client.Declare(dlq, harness.Quorum, nil)
		for _, stream := range streams {
			if stream.dlq == dlq {
				err = errors.Join(err, stream.declare(client))
			}
		}
		if err := errors.Join(err, client.Close()); err != nil {
			return fmt.Errorf("declare %s and its origins: %w", dlq, err)
		}
	}
	return nil
}

func (s *stage) configure() error {
	s.site.Settings.Queues = dlqs
	if s.Management {
		s.site.Settings.Extra = []string{"CORONER_MANAGEMENT_URL=" + s.nodes[0].ManagementURL}
	}
	s.site.Settings.Extra = append(s.site.Settings.Extra, s.Env...)
	return s.site.Configure(fmt.Sprintf(configFile, s.alerts.URL, s.alerts.Secret, s.feed.URL, s.feed.Secret) + s.Config)
}

func (s *stage) addReplica(ctx context.Context, i int) error {
	r := &replica{binary: s.Coroner, settings: s.site.Settings}
	s.replicas = append(s.replicas, r)
	if err := r.prepare(s.urlsFrom(i)); err != nil {
		return err
	}
	if err := r.start(); err != nil {
		return err
	}
	return harness.Await(ctx, "a replica to be ready", func() (bool, error) {
		select {
		case <-r.process.Exited():
			return false, errors.New(r.process.Output())
		default:
			return r.process.Metric("coroner_ready") == 1, nil
		}
	})
}

// retire stops the replicas, and adds what they did wrong to findings.
func (s *stage) retire(findings Findings) {
	forbidden := []string{"DATA RACE", "panic:", `"amount"`, s.alerts.Token, s.feed.Token}
	for _, raw := range []string{s.urls[0], s.postgres.URL} {
		if parsed, err := url.Parse(raw); err == nil {
			if password, _ := parsed.User.Password(); len(password) > 10 { // a short one may be an ordinary word
				forbidden = append(forbidden, password)
			}
		}
	}
	for _, r := range s.replicas {
		r.retire(forbidden, findings)
	}
}

func (s *stage) close() (err error) {
	for i, r := range s.replicas {
		err = errors.Join(err, r.close(s.LogDir, i))
	}
	// A killed replica leaves half a post, which the receivers take for a broken rule.
	s.alerts.Close()
	s.feed.Close()
	err = errors.Join(err, s.nodes.Close())
	if s.site != nil {
		_ = s.site.Close() // its vhost has gone with the nodes
	}
	if s.postgres != nil {
		err = errors.Join(err, s.postgres.Close())
	}
	return err
}
