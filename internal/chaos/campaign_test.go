package chaos

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
)

var buildFlags []string

// One fault of each kind, in about a minute.
func TestShortCampaignKeepsEveryPromise(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	binary, err := harness.Build(ctx, t.TempDir(), buildFlags...)
	require.NoError(t, err)
	// With so low a limit, a DLQ is held after any crash.
	setup := Setup{Coroner: binary, Rate: 200, Env: []string{"CORONER_DELIVERY_LIMIT=2"}, LogDir: t.TempDir(), Logf: t.Logf}
	defer func() {
		logs, _ := filepath.Glob(filepath.Join(setup.LogDir, "*"))
		for _, path := range logs {
			if log, err := os.ReadFile(path); err == nil && t.Failed() {
				t.Logf("%s:\n%s", filepath.Base(path), log)
			}
		}
	}()

	r, err := Campaign{Setup: setup, Seed: 1, Faults: len(Kinds), Messages: 6000}.Run(ctx)
	require.NoError(t, err)
	t.Logf("%+v", r)
	assert.Empty(t, r.Findings.String())
	assert.GreaterOrEqual(t, r.Letters, 6000)
	assert.Positive(t, min(r.SecondDeaths, r.Republished, r.Posted, r.Holds))
}

func TestScheduleFollowsFromItsSeedAndHasEveryKind(t *testing.T) {
	faults := schedule(7, 2*len(Kinds), 1000)
	assert.Equal(t, faults, schedule(7, len(faults), 1000))
	assert.NotEqual(t, faults, schedule(8, len(faults), 1000))
	var kinds []Kind
	for i, f := range faults {
		kinds = append(kinds, f.kind)
		assert.Less(t, f.after, 1000)
		assert.True(t, i == 0 || f.after > faults[i-1].after)
	}
	assert.ElementsMatch(t, slices.Concat(Kinds, Kinds), kinds)
}

func TestEarlyAckPatchStillApplies(t *testing.T) {
	_, err := BuildAckingEarly(t.Context(), t.TempDir(), buildFlags...)
	require.NoError(t, err)
}

func TestReplicaThatEndsByItselfOrLogsASecretIsReported(t *testing.T) {
	script := filepath.Join(t.TempDir(), "coroner")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\necho hunter2\nexit 2\n"), 0o700))
	r, findings := &replica{binary: harness.Binary(script)}, Findings{}
	for range 2 {
		require.NoError(t, r.start())
		<-r.process.Exited()
	}
	r.retire([]string{"hunter2", "absent"}, findings)
	assert.Equal(t, 3, findings[Misbehaved].Count, findings)
}
