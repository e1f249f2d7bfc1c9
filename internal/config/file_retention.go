package config

import (
	"errors"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"coroner/triage"
)

func readRetention(n node) triage.Retention {
	r := triage.Retention{States: map[triage.State]triage.Keep{}}
	f := n.fields("archived", "republished", "open", "size_budget")
	for _, state := range []triage.State{triage.Archived, triage.Republished, triage.Open} {
		var keep triage.Keep
		if times := f.get(string(state)); times.is(yaml.MappingNode) {
			keep = readKeep(times.fields("keep", "payloads"))
		} else {
			scan(times, &keep.Letters, parsePositiveDuration)
		}
		if keep != (triage.Keep{}) {
			r.States[state] = keep
		}
	}
	scan(f.get("size_budget"), &r.SizeBudget, parseSize)
	return r
}

func readKeep(f fields) (keep triage.Keep) {
	scan(f.get("keep"), &keep.Letters, parsePositiveDuration)
	if payloads := f.get("payloads"); scan(payloads, &keep.Payloads, parsePositiveDuration) && keep.Letters > 0 && keep.Payloads > keep.Letters {
		payloads.refuse("is longer than keep (%s), and a payload goes with its letter; shorten it, or remove it", triage.FormatDuration(keep.Letters))
	}
	return keep
}

func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || strings.Contains(text, ",") || size < 1e6 || size > math.MaxInt64 {
		return 0, errors.New("is not a size from 1MB; write it as 500MB, 1.5GB or 1TiB")
	}
	return int64(size), nil
}
