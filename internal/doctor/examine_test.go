package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/topology"
)

var shortKeys = strings.NewReplacer("dlx=", "dead-letter-exchange=", "key=", "dead-letter-routing-key=", "ttl=", "message-ttl=",
	"limit=", "delivery-limit=", "strategy=", "dead-letter-strategy=")

// sketch reads a topology from lines, separated by semicolons, of these forms:
//
//	classic|quorum|stream NAME [argument=value ...] [temporary] [transient]
//	exchange|transient-exchange|temporary-exchange NAME TYPE [alternate]
//	bind EXCHANGE KEY QUEUE-OR-EXCHANGE
//	policy|operator PATTERN [key=value ...]
//	version 3.13
func sketch(t *testing.T, lines string) *topology.Broker {
	table := func(prefix string, pairs []string) topology.Table {
		t := topology.Table{}
		for _, pair := range pairs {
			key, value, _ := strings.Cut(shortKeys.Replace(pair), "=")
			t[prefix+key] = value
		}
		return t
	}
	version, sections, types := "4.2.5", map[string][]topology.Table{}, map[string]string{}
	add := func(section string, item topology.Table) { sections[section] = append(sections[section], item) }
	for line := range strings.SplitSeq(lines, ";") {
		switch w := strings.Fields(line); w[0] {
		case "version":
			version = w[1]
		case "exchange", "transient-exchange", "temporary-exchange":
			arguments := topology.Table{}
			if types[w[1]] = "exchange"; len(w) > 3 {
				arguments["alternate-exchange"] = w[3]
			}
			add("exchanges", topology.Table{
				"name": w[1], "type": w[2], "arguments": arguments, "durable": w[0] != "transient-exchange", "auto_delete": w[0] == "temporary-exchange",
			})
		case "bind":
			add("bindings", topology.Table{"source": w[1], "routing_key": w[2], "destination": w[3], "destination_type": cmp.Or(types[w[3]], "queue")})
		case "policy":
			add("policies", topology.Table{"name": fmt.Sprint("p", len(sections["policies"])), "pattern": w[1], "definition": table("", w[2:])})
		case "operator":
			add("operator_policies", topology.Table{"name": "cap", "pattern": w[1], "definition": table("", w[2:])})
		default:
			arguments := table("x-", w[2:])
			add("queues", topology.Table{
				"name": w[1], "type": w[0], "arguments": arguments, "auto_delete": arguments["x-temporary"] != nil, "durable": arguments["x-transient"] == nil,
			})
		}
	}
	export, err := json.Marshal(sections)
	require.NoError(t, err)
	parsed, err := topology.ParseVersion(version)
	require.NoError(t, err)
	b, err := topology.ReadDefinitions(strings.NewReader(string(export)), topology.Assume{Version: parsed})
	require.NoError(t, err)
	return b
}

func ailments(r *Report) (lines []string) {
	for _, f := range r.Findings {
		if f.Severity != Hint {
			lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Check, " ", f.Queue)))
		}
	}
	return lines
}

const (
	toDLQ = "classic q.dlq; exchange dlx fanout; bind dlx - q.dlq; "
	retry = "exchange main topic; exchange again fanout; bind again - later; bind main order.* work; classic later ttl=5000 dlx=main; "
)

func TestHealthyTopologiesHaveNothingAboveAHint(t *testing.T) {
	for _, lines := range []string{
		"classic q",
		"stream q max-length-bytes=9",
		"classic reply ttl=5 temporary",
		"classic q max-length=9 overflow=reject-publish",
		"quorum q limit=-1",
		toDLQ + "quorum q dlx=dlx ttl=5 strategy=at-least-once overflow=reject-publish",
		toDLQ + "quorum q; policy ^q$ dlx=dlx limit=5",
		"quorum q.dlq limit=1000000; classic q dlx= key=q.dlq",
		"classic q.dlq; classic q dlx=amq.direct; bind amq.direct q q.dlq",
		"classic q.dlq; exchange dlx direct; bind dlx a q.dlq; classic q dlx=dlx; bind amq.direct a q",
		"classic q.dlq; exchange dlx topic; bind dlx a.# q.dlq; classic q dlx=dlx; exchange own fanout; bind own - q; bind amq.topic a.* own",
		toDLQ + "exchange first direct dlx; classic q dlx=first; bind amq.fanout - q",
		toDLQ + "classic first.dlq ttl=9 dlx=dlx; classic q dlx= key=first.dlq",
		retry + "classic work dlx=again",
		retry + "quorum work dlx=again limit=-1",
		"classic work dlx= key=work.retry; quorum work.retry ttl=5 dlx= key=work",
		"classic work dlx= key=work.dlq; classic work.dlq ttl=5 dlx= key=work",
		toDLQ + "quorum work dlx=dlx; classic work.wait ttl=5 expires=99 dlx= key=work",
		"version 3.13; quorum work dlx= key=wait; quorum wait ttl=5 dlx= key=work",
	} {
		assert.Empty(t, ailments(Examine(sketch(t, lines), Setup{})), lines)
	}
}

func TestFaultsAreFound(t *testing.T) {
	for lines, want := range map[string]string{
		"classic q ttl=5":                                                                                "loss no-dlx q",
		"classic q max-length-bytes=5":                                                                   "loss no-dlx q",
		"quorum q":                                                                                       "loss no-dlx q",
		"quorum q limit=-1; policy q limit=9":                                                            "loss no-dlx q",
		"quorum q max-length=5 overflow=reject-publish":                                                  "loss no-dlx q",
		toDLQ + "classic q ttl=5; policy ^q$ dlx=dlx limit=5":                                            "loss no-dlx q, warning policy-ignored q",
		toDLQ + "classic q; policy ^q$ dlx=dlx; policy q$ max-priority=2":                                "warning policy-tie q",
		"classic q dlx=gone":                                                                             "loss dlx-missing q",
		"quorum q dlx=gone strategy=at-least-once overflow=reject-publish":                               "warning dlx-missing q",
		"exchange dlx topic gone; classic q dlx=dlx":                                                     "loss dlx-unbound q",
		"exchange dlx fanout; exchange next fanout; bind dlx - next; classic q dlx=dlx":                  "loss dlx-unrouted q",
		"classic q.dlq; bind amq.direct a q.dlq; classic q dlx=amq.direct key=b":                         "loss dlx-unrouted q",
		"classic q.dlq; bind amq.direct a.* q.dlq; classic q dlx=amq.direct; bind amq.topic a.* q":       "loss dlx-unrouted q",
		"classic q.dlq; exchange dlx topic; bind dlx a.* q.dlq; classic q dlx=dlx; bind amq.topic a.# q": "loss dlx-unrouted q",
		"classic q.dlq; bind amq.direct a q.dlq; classic q dlx=amq.direct; bind amq.topic a q; classic wait ttl=5 dlx= key=q": "loss dlx-unrouted q",
		"exchange dlx x-consistent-hash; classic q.dlq; bind dlx 1 q.dlq; classic q dlx=dlx":                                  "warning cannot-tell q",

		retry + "classic work dlx=again ttl=60000":                        "loss cycle later, loss cycle work",
		retry + "quorum work dlx=again":                                   "loss cycle work",
		"classic a ttl=5 dlx= key=b; classic b ttl=5 dlx= key=a":          "loss cycle a, loss cycle b",
		"classic q dlx= key=q.dlq; classic q.dlq max-length=9 dlx= key=q": "loss cycle q.dlq",
		"classic q ttl=5 dlx= key=q.dlq; classic q.dlq dlx= key=q":        "warning cycle q.dlq",
		toDLQ + "classic q; policy .* dlx=dlx":                            "warning cycle q.dlq",
		toDLQ + "classic q; policy .* dlx=dlx ttl=5":                      "loss cycle q.dlq",
		"classic q dlx=": "warning cycle q",

		toDLQ + "classic q dlx=dlx; classic tap temporary; bind dlx - tap": "warning dlq-transient tap",
		"quorom q ttl=5":                                       "warning cannot-tell q",
		"classic q dlx= key=dead; quorum dead":                 "loss dlq-discards dead",
		"classic q dlx= key=dead; classic dead ttl=5":          "loss dlq-discards dead",
		"classic q dlx= key=dead; classic dead temporary":      "loss dlq-transient dead",
		"classic q dlx= key=dead; classic dead expires=5":      "loss dlq-transient dead",
		"classic q dlx= key=dead; stream dead":                 "warning dlq-stream dead",
		"version 3.10.8; classic q dlx= key=dead; stream dead": "loss dlq-stream dead",
		"classic q; classic q_error max-length=5":              "loss dlq-discards q_error",

		toDLQ + "quorum q dlx=dlx strategy=at-least-once":  "warning at-least-once-off q",
		toDLQ + "classic q dlx=dlx strategy=at-least-once": "warning at-least-once-off q",
		toDLQ + "classic q dlx=dlx expires=5":              "warning origin-expires q",
		"version 3.13; quorum q limit=-1":                  "loss no-dlx q, loss negative-delivery-limit q",
		"version 3.13; quorum q":                           "warning no-delivery-limit q",
	} {
		r := Examine(sketch(t, lines), Setup{})
		assert.Equal(t, want, strings.Join(ailments(r), ", "), lines)
		for _, f := range r.Findings {
			assert.NotEmpty(t, f.Evidence, lines)
			assert.NotEmpty(t, f.Fixes, lines)
		}
	}
}

func TestRolesKeepDiscoveryFromLiveMessages(t *testing.T) {
	for lines, want := range map[string]string{
		retry + "classic work dlx=again":                                                                     "later: delay",
		"classic a ttl=5 dlx= key=b; classic b; bind amq.topic x b":                                          "a: delay",
		"classic a ttl=5 dlx= key=b; classic b":                                                              "b: doubtful",
		"classic a ttl=5 dlx= key=aDeadLetters; classic aDeadLetters":                                        "aDeadLetters: DLQ",
		"classic a ttl=5 dlx= key=deadlines; classic deadlines":                                              "deadlines: doubtful",
		toDLQ + "classic q; classic r.dlq; bind dlx - r.dlq; policy .* dlx=dlx ttl=5":                        "q.dlq: doubtful, r.dlq: doubtful",
		"classic a dlx= key=b; classic b":                                                                    "b: doubtful",
		"classic a max-length=9 dlx= key=b; classic b":                                                       "b: DLQ",
		"classic a dlx= key=b; classic b; bind amq.topic x b":                                                "",
		"classic a.delay dlx= key=a; classic a":                                                              "a.delay: delay",
		"classic a dlx= key=a.dlq; classic a.dlq ttl=5 dlx=not.yet":                                          "a.dlq: doubtful",
		"classic a dlx= key=a.retry; classic a.retry":                                                        "a.retry: doubtful",
		"classic a.retry dlx= key=a.retry.dlq; classic a.retry.dlq":                                          "a.retry.dlq: DLQ",
		"classic a dlx= key=a.XQ; classic a.DQ dlx= key=a.XQ; classic a.XQ ttl=9":                            "a.DQ: delay, a.XQ: DLQ",
		"classic pay.failed dlx= key=later; classic later ttl=5 dlx= key=pay.failed":                         "later: delay",
		"classic later ttl=5 dlx= key=pay.failed; classic pay.failed; bind amq.topic x pay.failed":           "later: delay",
		"classic error; classic log; classic log_error; bind amq.direct error log_error; classic lone_error": "error: DLQ",
		"classic d.g.dlq; exchange DLX direct; bind DLX d.g d.g.dlq; classic notes.dlq":                      "d.g.dlq: DLQ",
	} {
		var got []string
		for _, q := range sketch(t, lines).Vhosts[0].Queues {
			switch {
			case q.Role == topology.Delay:
				got = append(got, q.Name+": delay")
			case q.Doubt != "":
				got = append(got, q.Name+": doubtful")
			case q.Role == topology.DLQ:
				got = append(got, q.Name+": DLQ")
			}
		}
		assert.Equal(t, want, strings.Join(got, ", "), lines)
	}
}

func TestInstallationIsJudged(t *testing.T) {
	b := sketch(t, "classic named ttl=5")
	b.Nodes = []topology.Node{
		{Name: "calm", MemoryUsed: 70, MemoryLimit: 100, DiskFree: 300, DiskLimit: 100},
		{Name: "stopped"},
		{Name: "tight", MemoryUsed: 85, MemoryLimit: 100, DiskAlarm: true, DiskLimit: 100},
	}
	plan := &Plan{Drained: map[string]bool{"named": true}, Refused: map[string]string{"typo": "the queue does not exist"}}
	r := Examine(b, Setup{UnsafeSettings: []string{"fsync"}, Plans: map[string]*Plan{"/": plan}})
	assert.Equal(t, []string{"loss dlq-discards named", "loss database-not-durable", "warning dlq-refused typo", "warning memory", "warning disk"}, ailments(r))
}

func TestGraphShowsEachPathAndKeepsNamesInert(t *testing.T) {
	r := Examine(sketch(t, `classic a"]<b> ttl=5; classic q dlx=amq.direct key=k; classic q.dlq; bind amq.direct k q.dlq`), Setup{})
	assert.Equal(t, `flowchart LR
  subgraph v0["vhost /"]
    n0["q<br>classic"]
    n1{{"amq.direct<br>direct"}}
    n2[("q.dlq<br>classic")]
    n3["a#34;#93;#60;b#62;<br>classic, TTL 5ms"]:::loss
    n4(("lost")):::loss
  end
  n0 -->|"k"| n1
  n1 -->|"k"| n2
  n3 -.->|"no-dlx"| n4
`, strings.Split(r.Graph.Mermaid(), "  classDef")[0])

	both := Merge([]string{"eu", "us"}, []*Report{r, r})
	assert.Equal(t, []string{"eu", "us"}, []string{both.Findings[0].Source, both.Findings[1].Source})
	assert.Contains(t, both.Graph.Mermaid(), "n8 -.->|\"no-dlx\"| n9")
}
