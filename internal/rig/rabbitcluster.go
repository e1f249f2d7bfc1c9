package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
)

// memberSettings are for at-least-once dead-lettering. By default a queue has 32 dead
// letters on their way at once, and sends again after 3 minutes one that a dying node took.
const memberSettings = `[{rabbit, [
	{dead_letter_worker_consumer_prefetch, 1000},
	{dead_letter_worker_publisher_confirm_timeout, 15000}
]}].
`

// BrokerCluster is private RabbitMQ nodes that make one cluster, with one
// administrator. Each can be killed and restarted by itself.
type BrokerCluster []*Broker

// StartBrokerCluster starts one of the given size. ctx bounds the start only.
func StartBrokerCluster(ctx context.Context, size int) (BrokerCluster, error) {
	c := make(BrokerCluster, size)
	for i := range c {
		c[i] = &Broker{}
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a RabbitMQ cluster: %w", err), c.Close())
	}
	return c, nil
}

func (c BrokerCluster) start(ctx context.Context) error {
	found, err := rabbitMQ.find(ctx)
	if err != nil {
		return err
	}
	seed := &rabbitNode{programs: found, cookie: rand.Text()}
	if err := c[0].startNode(ctx, seed); err != nil {
		return err
	}
	// One at a time: a node that finds the seed busy with another may give up and stand alone.
	for _, b := range c[1:] {
		if err := b.startNode(ctx, &rabbitNode{programs: found, cookie: seed.cookie, seed: seed}); err != nil {
			return err
		}
	}
	// RabbitMQ 3 serves a moment before it has started, and misses a vhost that is made in between.
	if err := c[len(c)-1].Control(ctx, "await_startup"); err != nil {
		return err
	}
	var checks errgroup.Group
	for _, b := range c {
		checks.Go(func() error { return errors.Join(b.readVersion(ctx), b.checkMembers(ctx, len(c))) })
	}
	return checks.Wait()
}

func (b *Broker) checkMembers(ctx context.Context, want int) error {
	var nodes []struct{}
	err := b.API(ctx, http.MethodGet, "/api/nodes?columns=name", nil, &nodes)
	if err == nil && len(nodes) != want {
		return fmt.Errorf("%s is in a cluster of %d, not %d", b.node.name(), len(nodes), want)
	}
	return err
}

func (n *rabbitNode) configureMember() error {
	config := n.config()
	if n.seed != nil {
		config += "cluster_formation.peer_discovery_backend = classic_config\n" +
			"cluster_formation.classic_config.nodes.1 = " + n.seed.name() + "\n" +
			"cluster_formation.classic_config.nodes.2 = " + n.name() + "\n"
	}
	return errors.Join(n.dir.write("rabbitmq.conf", config), n.dir.write("advanced.config", memberSettings),
		n.dir.write(".erlang.cookie", n.cookie), n.dir.write("enabled_plugins", "[rabbitmq_management].\n"))
}

// URLs returns the vhost's URL at each node.
func (c BrokerCluster) URLs(vhost *Vhost) []string {
	urls := make([]string, len(c))
	for i, b := range c {
		urls[i] = withPath(b.URL, vhost.Name).String()
	}
	return urls
}

// Close ends the nodes and removes their data. It may be called again.
func (c BrokerCluster) Close() (err error) {
	for _, b := range slices.Backward(c) {
		err = errors.Join(err, b.Close())
	}
	return err
}
