package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"coroner/internal/harness"
	"coroner/internal/topology"
	"coroner/triage"
)

func doctorMeasurements(rounds int) []measurement {
	return []measurement{{"doctor, from a file", func(_ context.Context, servers harness.Servers) (string, error) {
		var results []string
		for _, queues := range []int{10_000, 20_000, 40_000} {
			took, err := timeDoctor(servers.Coroner, queues, rounds)
			if err != nil {
				return "", err
			}
			results = append(results, fmt.Sprintf("%.2f s for %d queues and %d bindings", took.Seconds(), queues, 3*queues))
		}
		return strings.Join(results, "; "), nil
	}}}
}

func timeDoctor(coroner harness.Binary, queues, rounds int) (time.Duration, error) {
	dir, err := os.MkdirTemp("", "coroner-doctor-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "definitions.json")
	export, err := json.Marshal(largeExport(queues))
	if err == nil {
		err = os.WriteFile(path, export, 0o600)
	}
	if err != nil {
		return 0, err
	}
	times := make([]time.Duration, rounds)
	for i := range times {
		started := time.Now()
		p, err := coroner.Start(harness.Settings{}, "doctor", "--definitions", path)
		if err != nil {
			return 0, err
		}
		code := p.Wait()
		if times[i] = time.Since(started); code != 1 || !strings.Contains(p.Output(), ": "+triage.Plural(queues/40, "finding")+" of loss") {
			return 0, fmt.Errorf("doctor exited %d, and did not find the %d faults: %s", code, queues/40, p.Output()[max(len(p.Output())-300, 0):])
		}
	}
	slices.Sort(times)
	return times[rounds/2], nil
}

// largeExport has services of four queues and twelve bindings on shared exchanges: an origin with
// a policy of its own and a DLQ, and a retry loop. One in ten lacks the binding for some of its dead letters.
func largeExport(queues int) map[string][]topology.Table {
	export := map[string][]topology.Table{}
	add := func(section string, item topology.Table) { export[section] = append(export[section], item) }
	bind := func(exchange, key, queue string) {
		add("bindings", topology.Table{"source": exchange, "destination": queue, "destination_type": "queue", "routing_key": key})
	}
	for _, name := range []string{"events", "dlx", "retry"} {
		add("exchanges", topology.Table{"name": name, "type": topology.Topic})
	}
	add("policies", topology.Table{"name": "rest", "pattern": `^(?!amq\.).*`, "definition": topology.Table{"queue-version": 2}})
	for i := range queues / 4 {
		name := fmt.Sprint("svc", i)
		add("policies", topology.Table{"name": name, "pattern": "^" + name + "$", "priority": 1, "definition": topology.Table{"dead-letter-exchange": "dlx"}})
		for suffix, arguments := range map[string]topology.Table{
			"": {"x-queue-type": "quorum"}, ".dlq": {}, ".jobs": {"x-dead-letter-exchange": "retry"},
			".wait": {"x-dead-letter-exchange": "events", "x-message-ttl": 5000},
		} {
			add("queues", topology.Table{"name": name + suffix, "arguments": arguments})
		}
		for _, key := range []string{".created", ".*.changed", ".audit.#", ".*.*.closed"} {
			if bind("events", name+key, name); i%10 == 0 && key == ".audit.#" {
				key = ".audit.*"
			}
			bind("dlx", name+key, name+".dlq")
		}
		for _, key := range []string{"job." + name, "batch." + name + ".*"} {
			bind("events", key, name+".jobs")
			bind("retry", key, name+".wait")
		}
	}
	return export
}
