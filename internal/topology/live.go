package topology

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

const (
	// greetingTimeout is for the first request, which is cheap, so that an API that hangs is soon given up.
	greetingTimeout = 5 * time.Second
	requestTimeout  = 20 * time.Second
	pageSize        = 500 // the most that the API allows
	maxQueues       = 500_000
	// maxStragglers is how many queues are fetched one by one because the pages missed them.
	maxStragglers = 100

	queueColumns = "name,type,durable,auto_delete,exclusive,arguments,policy,consumers,messages_ready,messages_unacknowledged," +
		"message_bytes_ready,message_stats.redeliver_details.rate,message_stats.ack_details.rate"
	policyColumns = "name,pattern,apply-to,priority,definition"
)

// ourTag matches the tag of each consumer that Coroner starts.
var ourTag = regexp.MustCompile(`^coroner-\d+$`)

// Look reads one vhost from the running broker or, given "", all that the user can see.
// In that case one that it may not read is listed as unseen.
func (a API) Look(ctx context.Context, vhost string) (*Broker, error) {
	transport, err := a.transport()
	if err != nil {
		return nil, fmt.Errorf("the management URL %w", err)
	}
	s := &session{API: a, ctx: ctx, transport: transport, timeout: greetingTimeout}
	login, err := get(s, "the login", "name,tags", (*rabbithole.Client).Whoami)
	if hasStatus(err, http.StatusUnauthorized) {
		return nil, fmt.Errorf("%w; check the password of the user %q, and give it the tag management or monitoring", err, a.user)
	} else if err != nil {
		return nil, fmt.Errorf("%w; check the management URL, whose port is usually 15672", err)
	}
	if s.timeout = requestTimeout; login != nil {
		s.tags = login.Tags
	}
	overview, err := get(s, "the version", "rabbitmq_version,management_version", (*rabbithole.Client).Overview)
	if err != nil {
		return nil, err
	}
	b := &Broker{}
	if overview != nil {
		b.Version, _ = ParseVersion(cmp.Or(overview.RabbitMQVersion, overview.ManagementVersion))
	}
	if !b.Version.AtLeast(2, 0) {
		return nil, fmt.Errorf("the management API at %s names no version of RabbitMQ; check the management URL", a)
	}
	names, err := s.vhosts(vhost)
	if err != nil {
		return nil, err
	}
	var refusal error
	for _, name := range names {
		v := newVhost(name, b.Version)
		if err := s.read(b, v); hasStatus(err, http.StatusUnauthorized, http.StatusNotFound) {
			refusal = fmt.Errorf("%w; check that the vhost %q exists, and that the user %q has permissions in it, if only empty ones", err, name, a.user)
			b.Unseen = append(b.Unseen, fmt.Sprintf("The vhost %q, which the user %q may not read. Empty permissions in it would do.", name, a.user))
			continue
		} else if err != nil {
			return nil, err
		}
		b.Vhosts = append(b.Vhosts, v)
	}
	if len(b.Vhosts) == 0 {
		return nil, refusal
	}
	s.readNodes(b)
	return b, nil
}

func (s *session) vhosts(only string) (names []string, err error) {
	if only != "" {
		return []string{only}, nil
	}
	all, err := get(s, "the vhosts", "name", (*rabbithole.Client).ListVhosts)
	for _, v := range all {
		names = append(names, v.Name)
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("the user %q sees no vhost at %s; give it permissions in one, if only empty ones", s.user, s.base)
	}
	return slices.Sorted(slices.Values(names)), err
}

// list gets a vhost's part of something.
func list[T any](s *session, v *Vhost, what, columns string, call func(*rabbithole.Client, string) ([]T, error)) ([]T, error) {
	return get(s, what, columns, func(c *rabbithole.Client) ([]T, error) { return call(c, v.Name) })
}

func (s *session) read(b *Broker, v *Vhost) error {
	if err := s.readQueues(v); err != nil {
		return err
	}
	exchanges, err := list(s, v, "the exchanges", "name,type,durable,auto_delete,arguments", (*rabbithole.Client).ListExchangesIn)
	if err != nil {
		return err
	}
	if len(exchanges) == 0 { // every vhost has some, and the API hides them from a stranger
		return fmt.Errorf("the management API at %s shows nothing of the vhost: %w", s.base, statusError(http.StatusUnauthorized))
	}
	for _, x := range exchanges {
		v.exchanges[x.Name] = &Exchange{Name: x.Name, Type: x.Type, Arguments: x.Arguments, Transient: !x.Durable, AutoDelete: bool(x.AutoDelete)}
	}
	if err := s.readBindings(v); err != nil {
		return err
	}
	if err := s.readPolicies(v); err != nil {
		return err
	}
	if err := s.readConsumers(v); hasStatus(err, http.StatusBadRequest) {
		b.Unseen = append(b.Unseen, fmt.Sprintf("The consumers and rates in the vhost %q, since the broker collects no management statistics.", v.Name))
		for _, q := range v.queues {
			q.Load = nil
		}
	} else if err != nil {
		return err
	}
	if err := s.readRights(v); err != nil {
		return err
	}
	v.IsLive = true
	return v.resolve()
}

func (s *session) readQueues(v *Vhost) error {
	for page, pages := 1, 1; page <= pages; page++ {
		query := url.Values{"page": {strconv.Itoa(page)}, "page_size": {strconv.Itoa(pageSize)}, "sort": {"name"}}
		answer, err := get(s, "the queues", queueColumns, func(c *rabbithole.Client) (rabbithole.PagedQueueInfo, error) {
			return c.PagedListQueuesWithParametersIn(v.Name, query)
		})
		if page > 1 && hasStatus(err, http.StatusBadRequest) { // queues were deleted, and the page has gone
			return nil
		}
		if err != nil {
			return err
		}
		if pages = answer.PageCount; pages > maxQueues/pageSize {
			return fmt.Errorf("the vhost %q has over %d queues, which is more than Coroner examines", v.Name, maxQueues)
		}
		for i := range answer.Items {
			v.addLive(&answer.Items[i])
		}
	}
	return nil
}

func (v *Vhost) addLive(info *rabbithole.QueueInfo) {
	load := &Load{
		Ready: int64(info.MessagesReady), Unacked: int64(info.MessagesUnacknowledged), ReadyBytes: info.MessagesBytesReady, Consumers: info.Consumers,
	}
	if stats := info.MessageStats; stats != nil {
		load.RedeliverRate, load.AckRate = float64(stats.RedeliverDetails.Rate), float64(stats.AckDetails.Rate)
	}
	declared, _ := Table(info.Arguments).text("x-queue-type")
	v.queues[info.Name] = &Queue{
		Name: info.Name, Type: queueType(info.Type, declared), Arguments: info.Arguments, Load: load, reportedPolicy: info.Policy,
		Durable: info.Durable, AutoDelete: bool(info.AutoDelete), Exclusive: info.Exclusive,
	}
}

// readBindings also fetches the queues that slipped between two pages. The default exchange's bindings name them all.
func (s *session) readBindings(v *Vhost) error {
	bindings, err := list(s, v, "the bindings", "source,destination,destination_type,routing_key,arguments", (*rabbithole.Client).ListBindingsIn)
	stragglers := 0
	for _, b := range bindings {
		if b.Source != "" || v.queues[b.Destination] != nil || stragglers == maxStragglers {
			continue
		}
		stragglers++
		info, err := get(s, "a queue", queueColumns, func(c *rabbithole.Client) (*rabbithole.DetailedQueueInfo, error) {
			return c.GetQueue(v.Name, b.Destination)
		})
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return err
		}
		if info != nil {
			v.addLive((*rabbithole.QueueInfo)(info))
		}
	}
	for _, b := range bindings {
		v.bind(b.Source, b.Destination, b.DestinationType == "exchange", b.RoutingKey, b.Arguments)
	}
	return err
}

func (s *session) readPolicies(v *Vhost) error {
	live := func(p rabbithole.Policy) *Policy {
		return &Policy{Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: int64(p.Priority), Definition: Table(p.Definition)}
	}
	policies, err := list(s, v, "the policies", policyColumns, (*rabbithole.Client).ListPoliciesIn)
	if err != nil {
		return err
	}
	for _, p := range policies {
		v.policies.add(live(p))
	}
	operatorPolicies, err := list(s, v, "the operator policies", policyColumns, (*rabbithole.Client).ListOperatorPoliciesIn)
	for _, p := range operatorPolicies {
		v.operatorPolicies.add(live(rabbithole.Policy(p)))
	}
	return err
}

func (s *session) readConsumers(v *Vhost) error {
	consumers, err := list(s, v, "the consumers", "queue.name,consumer_tag", (*rabbithole.Client).ListConsumersIn)
	for _, c := range consumers {
		q := v.queues[c.Queue.Name]
		if q == nil {
			continue
		}
		if ourTag.MatchString(c.ConsumerTag) {
			q.Load.Ours++
		} else {
			q.Load.Others = append(q.Load.Others, c.ConsumerTag)
		}
		q.Load.Consumers = max(q.Load.Consumers, q.Load.Ours+len(q.Load.Others)) // the queue's own count lags more
	}
	return err
}

func (s *session) readNodes(b *Broker) {
	if !s.hasTag("monitoring") && !s.hasTag("administrator") {
		b.Unseen = append(b.Unseen, fmt.Sprintf("Memory and disk, since the user %q lacks the tag monitoring.", s.user))
		return
	}
	nodes, err := get(s, "the nodes", "name,mem_used,mem_limit,mem_alarm,disk_free,disk_free_limit,disk_free_alarm", (*rabbithole.Client).ListNodes)
	if err != nil {
		b.Unseen = append(b.Unseen, fmt.Sprintf("Memory and disk: %s.", err))
	}
	for _, n := range nodes {
		b.Nodes = append(b.Nodes, Node{
			Name: n.Name, MemoryUsed: int64(n.MemUsed), MemoryLimit: int64(n.MemLimit), MemoryAlarm: n.MemAlarm,
			DiskFree: int64(n.DiskFree), DiskLimit: int64(n.DiskFreeLimit), DiskAlarm: n.DiskFreeAlarm,
		})
	}
}
