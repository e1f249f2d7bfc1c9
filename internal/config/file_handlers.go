package config

import (
	"errors"
	"math"
	"time"

	"go.yaml.in/yaml/v4"

	"coroner/triage"
)

const maxAttempts = 1000

// handler reads the settings of a handler, which may also be true, false, null
// (off) or nothing (on). It reports whether the handler is on.
func (n node) handler(known ...string) (fields, bool) {
	on := n.given() && (!n.blank() || n.value.Value == "")
	if n.is(yaml.ScalarNode) {
		on = false
		scan(n, &on, func(text string) (bool, error) {
			on, err := parseBool(text)
			if err != nil {
				err = errors.New("is not its settings; write {} for the defaults, or {" + known[0] + ": ...}")
			}
			return on, err
		})
		n.value = nil
	}
	return n.fields(known...), on
}

func readArchive(n node) *triage.Archive {
	f, on := n.handler("keep", "payloads")
	if !on {
		return nil
	}
	return &triage.Archive{Keep: readKeep(f)}
}

func (r *ruleReader) republish(n node) *triage.Republish {
	f, on := n.handler("delay", "backoff", "max_delay", "jitter", "max_attempts", "max_age", "rate", "max_depth", "to")
	if !on {
		return nil
	}
	h := triage.DefaultRepublish
	scan(f.get("delay"), &h.Delay, triage.ParseDuration)
	scan(f.get("backoff"), &h.Backoff, between(1, 100))
	scan(f.get("jitter"), &h.Jitter, between(0, 1))
	scan(f.get("max_attempts"), &h.MaxAttempts, wholeUpTo(maxAttempts))
	scan(f.get("max_age"), &h.MaxAge, parsePositiveDuration)
	scan(f.get("rate"), &h.Rate, ParseRate)
	scan(f.get("max_depth"), &h.MaxDepth, wholeUpTo(math.MaxInt32))
	if longest := f.get("max_delay"); scan(longest, &h.MaxDelay, triage.ParseDuration) && h.MaxDelay < h.Delay {
		longest.refuse("is below delay (%s); raise it, or remove it", triage.FormatDuration(h.Delay))
	}
	if to := f.get("to"); scan(to, &h.To, func(name string) (string, error) { return name, CheckQueueName(name) }) &&
		r.drains(func(queue string) bool { return queue == h.To }) {
		to.warn("is a DLQ that Coroner drains, so the letters come straight back; name a queue that your own consumer reads")
	}

	var waited time.Duration
	for attempt := 0; h.MaxAge > 0 && attempt < h.MaxAttempts; attempt++ {
		if waited += h.Wait(attempt); waited >= h.MaxAge {
			// With max_attempts as good as endless, max_age is meant to be the limit.
			if attempt == 0 || f.get("max_attempts").given() && h.MaxAttempts <= 10 {
				f.get("max_age").warn("leaves time for %d of the %d attempts; raise it, or shorten delay", attempt, h.MaxAttempts)
			}
			break
		}
	}
	return &h
}
