package desk

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
)

func TestABudgetHoldsUpOnlyWhatIsLargeAndDoesNotFit(t *testing.T) {
	b := newBudget(10, 100)
	leave, err := b.take(t.Context(), 500)
	require.NoError(t, err)
	assert.False(t, b.places.TryAcquire(1))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = b.take(ended, 10)
	require.NoError(t, err)
	_, err = b.take(ended, 11)
	require.ErrorContains(t, err, "other slow requests")
	leave()
	for range 2 {
		_, err = b.take(t.Context(), 50)
		require.NoError(t, err)
	}
}

func TestWhatIsASearch(t *testing.T) {
	for term, want := range map[triage.Term]bool{
		{Key: "origin", Value: strings.Repeat("*", 1000)}: false, {Key: "origin", Value: strings.Repeat("*?", 11)}: true,
		{Key: "id", Value: "1,2"}: false, {Key: "contains", Value: "a"}: true,
	} {
		selector, err := (&Desk{Role: "admin"}).Selector([]triage.Term{term})
		require.NoError(t, err)
		assert.Equal(t, want, isSearch(selector), term)
	}
}
