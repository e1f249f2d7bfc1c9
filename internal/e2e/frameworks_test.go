//go:build frameworks

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/triage"
)

// failThenFix runs a script that publishes one message and fails it. It returns
// the stored letter, and what the script reports once it is fixed and has the message back.
func failThenFix(t *testing.T, interpreter rig.Interpreter, script string, settings ...string) (letter, handled string) {
	s, home := newSiteWithDLQ(t, harness.Quorum), t.TempDir()
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
	s.declareExchange("shop", "topic", map[string]string{"orders": "order.*"})
	s.retryAll("delay: 0s")
	worker, err := interpreter.Start(home, script, append(settings, "AMQP_URL="+s.Vhost.URL)...)
	s.must(err)
	defer func() { assert.NoError(t, worker.Close()) }()

	s.must(worker.Await(t.Context(), func(context.Context) error {
		if s.look(dlq).Messages == 0 {
			return errors.New("nothing has failed")
		}
		return nil
	}))
	s.must(os.WriteFile(filepath.Join(home, "fixed"), nil, 0o600))
	s.serve()
	s.must(worker.Await(t.Context(), func(context.Context) error {
		line, _ := os.ReadFile(filepath.Join(home, "handled"))
		var complete bool
		if handled, complete = strings.CutSuffix(string(line), "\n"); !complete {
			return errors.New("nothing has been handled")
		}
		return nil
	}))
	s.awaitState(triage.Republished, 1)
	return value[string](s, `
		SELECT concat_ws('|', framework, reason, origin_queue, origin_exchange, routing_key, message_type, error_type, error_message)
		FROM coroner.dead_letters`), handled
}

func TestFrameworkRascal(t *testing.T) {
	t.Parallel()
	node, err := rig.Node(t.Context(), "testdata/rascal")
	require.NoError(t, err)
	// The first leaves no x-death. After the second, Rascal nacks unread a message that still has its marks.
	for _, recovery := range []string{"forward", "immediateNack"} {
		t.Run(recovery, func(t *testing.T) {
			t.Parallel()
			letter, handled := failThenFix(t, node, "testdata/rascal/worker.js", "RECOVERY="+recovery)
			assert.Equal(t, "rascal|rejected|orders|shop|order.placed|ENOSTOCK|no stock for order 7", letter)
			assert.Equal(t, "order 7 by order.placed, marked: false", handled)
		})
	}
}

func TestFrameworkCelery(t *testing.T) {
	t.Parallel()
	python, err := rig.Celery(t.Context())
	require.NoError(t, err)
	letter, handled := failThenFix(t, python, "testdata/celery/worker.py")
	assert.Equal(t, "celery|rejected|orders||orders|shop.charge", letter)
	assert.Equal(t, "order 7 after 0 retries", handled)
}
