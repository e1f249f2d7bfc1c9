package framework

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// An edited copy is undone again as it is sent, and is refused if that would change it.
func TestUndoingTwiceChangesNothingMore(t *testing.T) {
	for framework, list := range examples {
		for _, e := range list {
			once := e.message()
			Undo(&once)
			once.Queue, once.Exchange = "", ""
			twice := once
			Undo(&twice)
			assert.Equal(t, once, twice, "%s: %s", framework, e.name)
		}
	}
}
