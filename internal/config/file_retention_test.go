package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
)

func TestRetentionIsReadOrRefusedWithItsCause(t *testing.T) {
	read := func(section string) (*Config, error) {
		return Env{ConfigFile: "coroner.yaml"}.load(Routing, []byte("retention: "+section))
	}
	c, err := read("{archived: {keep: 2h, payloads: 1h}, republished: 3h, size_budget: 1.5 GB}")
	require.NoError(t, err)
	assert.Equal(t, triage.Retention{SizeBudget: 1.5e9, States: map[triage.State]triage.Keep{
		triage.Archived: {Letters: 2 * time.Hour, Payloads: time.Hour}, triage.Republished: {Letters: 3 * time.Hour},
	}}, c.Retention)
	for section, want := range map[string]string{
		"{scheduled: 1d}": "is not a known key", "{archived: 0}": "no time at all", "{archived: 30}": "has no unit", "{open: }": "has no value",
		"{archived: {keep: 1d, payloads: 2d}}": "longer than keep", "{size_budget: 50}": "not a size", `{size_budget: "1,5GB"}`: "not a size", "30d": "keys and values",
	} {
		_, err := read(section)
		assert.ErrorContains(t, err, want, section)
	}
}
