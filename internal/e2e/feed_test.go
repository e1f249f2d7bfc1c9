package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/archive"
	"coroner/internal/harness"
)

func (s *site) feed(r receiver, settings string) {
	s.configure(fmt.Sprintf("webhooks: {ledger: %s}\nroutes: [{name: all, archive: {}, webhook: ledger}]", r.yaml("each_letter: true, "+settings)))
}

// letters returns what has arrived by message id, and checks that a repeat has the same webhook-id.
func (r receiver) letters() map[string]archive.Letter {
	letters, ids := map[string]archive.Letter{}, map[string]bool{}
	for _, post := range r.Posts() {
		var payload struct{ Data archive.Letter }
		r.s.must(json.Unmarshal([]byte(post.Body), &payload))
		letters[payload.Data.MessageID], ids[post.Header.Get("webhook-id")] = payload.Data, true
	}
	require.Len(r.s.t, ids, len(letters))
	return letters
}

func (s *site) awaitFed(n int) {
	s.t.Helper()
	s.awaitStored(n)
	s.awaitCount(0, `SELECT sum(pending) FROM coroner.webhooks`)
}

func TestTwoReplicasDeliverEachLetterOnceAndTheBodyOnlyOnRequest(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	bare, full := s.receiver("json"), s.receiver("json")
	s.configure(fmt.Sprintf("webhooks: {bare: %s, full: %s}\nroutes: [{name: all, webhook: [bare, full]}]",
		bare.yaml("each_letter: true"), full.yaml("each_letter: true, include_body: true")))
	s.fill(1500)
	failed := failedInSpring("orders", "no order 17")
	failed.MessageId, failed.Body = "binary", append([]byte{0xff}, make([]byte, 5<<20)...)
	s.publish("", dlq, failed)
	s.serve()
	s.serveAnother()
	s.awaitFed(1501)

	assert.Equal(t, []int{1501, 1501, 1501, 1501}, []int{len(bare.Posts()), len(bare.letters()), len(full.Posts()), len(full.letters())})
	assert.Nil(t, bare.letters()["binary"].Content)
	letter := full.letters()["binary"]
	assert.Equal(t, failed.Body, letter.Body)
	assert.Contains(t, string(letter.Headers), `"tenant":"private"`)
	assert.Equal(t, []string{"orders", "all", "no order {n}", "no order 17"}, []string{letter.OriginQueue, letter.Route, letter.Error, letter.ErrorMessage})
}

func TestFeedGoesSeveralAtATimeAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	r := s.receiver("json")
	s.feed(r, "concurrency: 4")
	var ids sync.Map
	r.Answer(func(_ http.ResponseWriter, request *http.Request) {
		ids.Store(request.Header.Get("webhook-id"), true)
		<-request.Context().Done()
	})
	s.fill(1200)
	p := s.serve()
	s.awaitStored(1200)
	s.await("four requests at once", func() bool { return len(r.Tries()) == 4 })
	p.Kill()
	r.Answer(nil)
	s.serve()
	s.awaitFed(1200)
	assert.Len(t, r.letters(), 1200)
	for _, post := range r.Posts() {
		ids.Delete(post.Header.Get("webhook-id"))
	}
	ids.Range(func(id, _ any) bool { return assert.Fail(t, "an id changed", id) })
}

func TestFeedKeepsWhatIsRefused(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	r := s.receiver("json")
	s.feed(r, "concurrency: 2")
	var status atomic.Int32
	status.Store(http.StatusUnauthorized)
	r.Answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) })
	s.fill(50)
	s.serve()
	s.awaitCount(1, `SELECT count(*) FROM coroner.webhooks WHERE status = 'refused' AND pending = 50`)
	s.awaitCount(0, `SELECT count(holder) FROM coroner.lane`)
	assert.LessOrEqual(t, len(r.Tries()), 2, "a bad token stops the feed")

	status.Store(http.StatusUnprocessableEntity)
	s.run(0, "webhooks", "retry", "ledger")
	s.awaitCount(50, `SELECT set_aside FROM coroner.webhooks`)
	assert.Contains(t, s.run(0, "webhooks"), "50 letters set aside: it answered 422")

	r.Answer(nil)
	assert.Contains(t, s.run(0, "webhooks", "retry", "ledger"), "50 letters")
	s.awaitFed(50)
	assert.Len(t, r.letters(), 50)
}
