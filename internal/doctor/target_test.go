package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/topology"
)

func assertAilments(t *testing.T, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		r := Examine(sketch(t, c[0]), Setup{})
		assert.Equal(t, c[1], strings.Join(ailments(r), ", "), c[0])
		for _, f := range r.Findings {
			assert.NotEmpty(t, f.Evidence, c[0])
			assert.NotEmpty(t, f.Fixes, c[0])
		}
	}
}

func TestExchangesThatVanishAreFound(t *testing.T) {
	const rest = "classic q dlx=dlx; classic q.dlq; bind dlx - q.dlq"
	const further = "version 3.13; exchange dlx fanout; transient-exchange next fanout; bind dlx - next; classic far.dlq; bind next - far.dlq; "
	assertAilments(t, [][2]string{
		{"version 3.13; transient-exchange dlx fanout; " + rest, "loss dlx-transient q"},
		{"transient-exchange dlx fanout; " + rest, "warning dlx-transient q"},
		{"temporary-exchange dlx fanout; " + rest, "warning dlx-transient q"},
		{further + "classic q dlx=dlx", "loss dlx-transient q"},
		{further + rest, "warning dlx-transient q"},
		{"version 3.13; exchange first direct dlx; transient-exchange dlx fanout; classic q dlx=first; classic q.dlq; bind dlx - q.dlq", "loss dlx-transient q"},
		{"version 3.13; transient-exchange dlx fanout; classic q dlx=dlx transient; classic q.dlq; bind dlx - q.dlq", ""},
		{"version 3.13; transient-exchange in fanout; bind in - q; exchange dlx fanout; " + rest, ""},
	})
}

func TestTargetsThatAreNoDLQsAreChecked(t *testing.T) {
	const work, wait, full = "classic work dlx= key=wait ", "classic wait ttl=60000 dlx= key=work ", "max-length=1 overflow=reject-publish"
	const catchAll = "exchange dlx fanout; classic q dlx=dlx; bind dlx - all; bind amq.fanout - all; classic all "
	assertAilments(t, [][2]string{
		{wait + ";" + work + full, "loss target-refuses work"},
		{wait + "; quorum work dlx= key=wait limit=-1 " + full, ""},
		{"quorum wait ttl=5 dlx= key=work strategy=at-least-once overflow=reject-publish;" + work + full, ""},
		{work + ";" + wait + full, "loss target-refuses wait"},
		{work + ";" + wait + "expires=8000", "loss target-transient wait"},
		{work + ";" + wait + "expires=70000", "warning target-transient wait"},
		{work + ";" + wait + "transient", "loss target-transient wait"},
		{work + ";" + wait + "temporary", ""},
		{wait + ";" + work + "transient", "warning target-transient work"},
		{"classic work;" + wait + "expires=8000", "loss target-transient wait"},
		{"classic work; exchange delays direct; bind delays wait wait;" + wait + "expires=70000", ""},
		{catchAll + "transient expires=60000", "loss target-transient all, loss target-transient all"},
		{catchAll + "transient; classic q.dlq; bind dlx - q.dlq", ""},
		{retry + "classic work dlx=again; classic listener temporary transient; bind main # listener", ""},
	})
}

func TestCopiesOfATrialHideNoLoss(t *testing.T) {
	const twin = "exchange dlx fanout; classic coroner.shadow.q.dlq max-length=9; bind dlx - coroner.shadow.q.dlq; classic q dlx=dlx"
	assertAilments(t, [][2]string{
		{twin + "; bind dlx - q.dlq; classic q.dlq", ""},
		{twin + "; bind dlx - q.dlq; classic q.dlq transient", "loss dlq-transient q.dlq"},
		{twin, "loss dlx-unrouted q"},
		{twin + " ttl=5; bind dlx - q", "loss cycle q"},
	})
}

// ladder is how NServiceBus and Celery delay a message: a queue for each bit of the delay, which the key spells.
func ladder() string {
	lines := "exchange level-1 topic; exchange sales fanout; quorum Sales limit=-1; bind sales - Sales; bind level-1 #.Sales sales"
	for level := range 28 {
		lines += fmt.Sprintf("; exchange level%[1]d topic; quorum delay-%[1]d ttl=%[4]d dlx=level%[2]d strategy=at-least-once overflow=reject-publish"+
			"; bind level%[1]d %[3]s1.# delay-%[1]d; bind level%[1]d %[3]s0.# level%[2]d", level, level-1, strings.Repeat("*.", 27-level), 1000<<level)
	}
	return lines
}

func TestKeysThatAreOnlyAssumedAreNoLoss(t *testing.T) {
	const main = "exchange main direct; bind main order orders; "
	const plugin = "exchange late x-delayed-message; bind late q q; classic q.dlq; "
	assertAilments(t, [][2]string{
		{main + "classic orders; exchange retry fanout; bind retry - retry.5s; classic retry.5s ttl=5000 dlx=main", ""},
		{main + "classic orders; exchange retry topic; bind retry # retry.5s; classic retry.5s ttl=5000 dlx=main", ""},
		{main + "classic orders; exchange retry fanout; bind retry - retry.5s; classic retry.5s ttl=5000 dlx=", ""},
		{ladder(), ""},
		{main + "classic orders; exchange retry topic; bind retry pay.* retry.5s; classic retry.5s ttl=5000 dlx=main", "loss dlx-unrouted retry.5s"},
		{"exchange retry fanout; bind retry - retry.5s; classic retry.5s ttl=5000 dlx=gone", "loss dlx-missing retry.5s"},
		{
			main + "classic orders dlx=retry; bind amq.topic # orders; exchange retry fanout; bind retry - retry.5s; classic retry.5s ttl=5000 dlx=main",
			"loss dlx-unrouted retry.5s",
		},

		{plugin + "exchange dlx direct; bind dlx q q.dlq; classic q dlx=dlx", "warning cannot-tell q"},
		{plugin + "exchange dlx direct; bind dlx q q.dlq; classic q dlx=dlx key=q", ""},
		{plugin + "exchange dlx direct; bind dlx q q.dlq; classic q dlx=dlx key=typo", "loss dlx-unrouted q"},
		{plugin + "exchange dlx fanout; bind dlx - q.dlq; classic q dlx=dlx", ""},
		{plugin + "classic q dlx=gone", "loss dlx-missing q"},
		{
			"exchange late x-delayed-message; exchange own fanout; bind late q own; bind own - q; classic q.dlq; bind amq.direct q q.dlq; classic q dlx=amq.direct",
			"warning cannot-tell q",
		},
	})
}

func TestALimitOfAnOperatorPolicyIsNotMendedWithAFurtherDLQ(t *testing.T) {
	f := Examine(sketch(t, toDLQ+"classic q dlx=dlx; operator .* max-length=1000"), Setup{}).Findings[0]
	require.Equal(t, DLQDiscards, f.Check)
	assert.Contains(t, f.Fixes[0].Summary, `Narrow the pattern of the operator policy "cap"`)
	assert.Empty(t, f.Fixes[0].HTTP)
}

func TestKeysThatStartWithAWildcardStayWithinTheStepLimit(t *testing.T) {
	for _, key := range []string{"#.s%d", "eu.#.s%d.*"} {
		var lines strings.Builder
		lines.WriteString("exchange in topic; exchange dlx topic")
		for i := range 4000 {
			fmt.Fprintf(&lines, "; classic s%[1]d dlx=dlx; classic s%[1]d.dlq; bind in %[2]s s%[1]d; bind dlx %[2]s s%[1]d.dlq", i, fmt.Sprintf(key, i))
		}
		v := sketch(t, lines.String()).Vhosts[0]
		assert.Equal(t, []*topology.Queue{v.Queue("s77.dlq")}, v.Queue("s77").Paths[0].Queues, key)
	}
}

func TestWorkQueuesWhoseConsumersAreDownAreNotSureDLQs(t *testing.T) {
	const events = "exchange events topic; classic orders; bind events order.* orders; "
	const scheduled = "exchange in topic; bind in # scheduled; classic scheduled dlx=events "
	const failed = "; classic payment.failed; bind events payment.failed payment.failed"
	for _, c := range [][2]string{
		{"exchange Shop:PaymentError fanout; classic payment; " + subscribed("payment-error"), ""},
		{"exchange Shop:PaymentError fanout; classic payment; " + subscribed("payment_error"), ""},
		{"exchange Shop:PaymentError fanout; " + subscribed("error"), ""},
		{"classic payment; classic payment-error; classic payment-error_skipped", "payment-error_skipped"},
		{"classic payment; classic payment-error; classic wait ttl=5 dlx= key=payment-error", ""},
		{"classic lone-error; bind lone-error - lone-error; exchange lone-error fanout", ""},
		{events + scheduled + "ttl=5" + failed, ""},
		{events + scheduled + failed, ""},
		{"exchange events topic; " + scheduled + "ttl=5" + failed, ""},
		{"exchange events topic; " + scheduled + failed, ""},
		{events + scheduled + "ttl=5; classic car.parked; bind events car.parked car.parked", ""},
		{events + "classic pay max-length=9 dlx=events key=payment.failed" + failed, ""},
		{events + "classic pay max-length=9 dlx=events key=pay.dead; classic audit; bind events # audit", ""},
		{events + "classic pay max-length=9 dlx=events key=x; exchange own fanout; bind events # own; classic audit; bind own - audit", ""},
		{"classic scheduled dlx= key=jobs; classic jobs; operator .* max-length=9", ""},
		{"classic scheduled ttl=5 dlx= key=jobs; classic spill max-length=9 dlx= key=jobs; classic jobs", ""},
		{toDLQ + "classic fast max-length=9 dlx= key=slow; classic slow dlx=dlx", "q.dlq"},

		{"classic payment; classic payment-error; bind payment-error # payment-error; exchange payment-error topic", "payment-error"},
		{"classic orders dlx= key=orders.failed; classic orders.failed", "orders.failed"},
		{"exchange dlx fanout; classic orders dlx=dlx; classic failed; bind dlx - failed", "failed"},
		{events + "classic pay dlx=events key=pay.dead; classic pay.dlq; bind events pay.dead pay.dlq", "pay.dlq"},
	} {
		var sure []string
		for _, q := range sketch(t, c[0]).Vhosts[0].Queues {
			if q.Role == topology.DLQ && q.Doubt == "" {
				sure = append(sure, q.Name)
			}
		}
		assert.Equal(t, c[1], strings.Join(sure, ", "), c[0])
	}
}

// subscribed is a MassTransit endpoint. A binding leads to a queue until an exchange of that name is declared.
func subscribed(name string) string {
	return fmt.Sprintf("classic %[1]s; bind %[1]s - %[1]s; exchange %[1]s fanout; bind Shop:PaymentError - %[1]s", name)
}
