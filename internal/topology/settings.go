package topology

// Giver is where a setting comes from. The zero value means that it is not set.
type Giver uint8

// The givers.
const (
	ByArgument Giver = iota + 1
	ByPolicy
	ByOperatorPolicy
	ByDefault
)

// Setting is a value that is in force.
type Setting[T any] struct {
	Value T
	By    Giver
}

// IsSet reports whether there is a value.
func (s Setting[T]) IsSet() bool { return s.By != 0 }

// The values of Settings.Overflow, and the one of Settings.Strategy that is not the default.
const (
	DropHead         = "drop-head"
	RejectPublish    = "reject-publish"
	RejectPublishDLX = "reject-publish-dlx"
	AtLeastOnce      = "at-least-once"
)

// DefaultDeliveryLimit is that of a quorum queue since RabbitMQ 4.0.
const DefaultDeliveryLimit = 20

// Settings is what a queue's arguments, policy and operator policy come to. Times are in milliseconds.
type Settings struct {
	TTL, Expires, MaxLength, MaxBytes Setting[int64]
	// DeliveryLimit is negative only on RabbitMQ 3, which then allows no return at all.
	DeliveryLimit                          Setting[int64]
	DLX, DeadLetterKey, Overflow, Strategy Setting[string]
}

// IsBounded reports whether the queue has a length limit.
func (s *Settings) IsBounded() bool { return s.MaxLength.IsSet() || s.MaxBytes.IsSet() }

// IsAtLeastOnce reports whether the queue keeps each dead letter until its targets have confirmed it.
func (q *Queue) IsAtLeastOnce() bool {
	return q.Type == Quorum && q.Strategy.Value == AtLeastOnce && q.Overflow.Value == RejectPublish && q.DLX.IsSet()
}

func given[T any](read func(Table, string) (T, bool), t Table, key string, by Giver) Setting[T] {
	if value, ok := read(t, key); ok {
		return Setting[T]{value, by}
	}
	return Setting[T]{}
}

// givers returns a key's value in the arguments, the operator policy and the policy.
func givers[T any](q *Queue, read func(Table, string) (T, bool), key string) (argument, operator, policy Setting[T]) {
	return given(read, q.Arguments, "x-"+key, ByArgument), given(read, q.OperatorPolicy.table(), key, ByOperatorPolicy),
		given(read, q.Policy.table(), key, ByPolicy)
}

func first[T any](settings ...Setting[T]) Setting[T] {
	for _, s := range settings {
		if s.IsSet() {
			return s
		}
	}
	return Setting[T]{}
}

func least(settings ...Setting[int64]) (lowest Setting[int64]) {
	for _, s := range settings {
		if s.IsSet() && (!lowest.IsSet() || s.Value < lowest.Value) {
			lowest = s
		}
	}
	return lowest
}

func (q *Queue) settle(version Version) (s Settings) {
	if q.Type != Classic && q.Type != Quorum {
		return s
	}
	s.TTL, s.Expires = least(givers(q, Table.number, "message-ttl")), least(givers(q, Table.number, "expires"))
	s.MaxLength, s.MaxBytes = least(givers(q, Table.number, "max-length")), least(givers(q, Table.number, "max-length-bytes"))
	s.Overflow = first(givers(q, Table.text, "overflow"))
	if s.DLX = first(givers(q, Table.text, "dead-letter-exchange")); s.DLX.IsSet() {
		s.DeadLetterKey = first(givers(q, Table.text, "dead-letter-routing-key"))
	}
	s.Strategy = first(givers(q, Table.text, "dead-letter-strategy"))
	if q.Type == Quorum {
		argument, operator, policy := givers(q, Table.text, "overflow")
		s.Overflow, s.DeliveryLimit = first(operator, policy, argument), q.deliveryLimit(version)
	}
	return s
}

func (q *Queue) deliveryLimit(version Version) Setting[int64] {
	argument, operator, policy := givers(q, Table.number, "delivery-limit")
	lowest := least(argument, operator, policy)
	if !version.AtLeast(4, 0) {
		return lowest
	}
	if !lowest.IsSet() {
		return Setting[int64]{DefaultDeliveryLimit, ByDefault}
	}
	limits := []Setting[int64]{argument, operator, policy}
	for i := range limits {
		if limits[i].Value < 0 { // no limit, unless another gives one
			limits[i] = Setting[int64]{}
		}
	}
	return least(limits...)
}
