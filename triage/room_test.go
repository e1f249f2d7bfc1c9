package triage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRoomGrowsOnlyOnEvidence(t *testing.T) {
	var r Room
	send := func(ready, most int) int {
		n := min(r.Free(ready, Pace{}, Capacity{}), most)
		r.Used(n)
		return n
	}
	assert.Equal(t, []int{0, 0, 2, 9}, []int{send(9, 500), send(9, 500), send(7, 500), send(0, 500)}, "a backlog is refilled, and no more")

	r = Room{}
	assert.Equal(t, []int{1, 0, 1, 0, 1}, []int{send(0, 500), send(1, 500), send(0, 500), send(1, 500), send(0, 500)}, "a slow consumer")

	r = Room{}
	var windows []int
	for range 9 {
		windows = append(windows, send(0, 500))
	}
	assert.Equal(t, []int{1, 2, 4, 8, 16, 32, 64, 500, 500}, windows, "a quick one")
	full := Capacity{HasOverflowed: true}
	assert.Equal(t, []int{1, 0, 7}, []int{r.Free(0, Pace{}, full), r.Free(1, Pace{}, full), r.Free(3, Pace{MaxDepth: 10}, full)})
	full.MaxLength = 10
	assert.Equal(t, []int{4, 7, 9}, []int{r.Free(1, Pace{}, full), r.Free(1, Pace{MaxDepth: 8}, full), r.Free(1, Pace{MaxDepth: 50}, full)})
}
