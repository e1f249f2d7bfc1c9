package webhook

import (
	"context"
	"encoding/json"
	"time"

	"coroner/archive"
	"coroner/internal/pace"
	"coroner/triage"
	"coroner/triage/alert"
)

// SendSample posts an alert, or a letter, that is plainly a test. Where that opens an incident, it also resolves it.
func SendSample(ctx context.Context, hook *Hook) *Failure {
	client, now := NewClient(hook), time.Now()
	defer client.Close()
	if hook.EachLetter {
		letter := &archive.Letter{
			ReceivedAt: now, Source: "sample", Vhost: "/", DLQ: "sample.dlq", Reason: triage.Rejected, OriginQueue: "sample.orders",
			RoutingKey: "order.placed", DiedAt: &now, DeathCount: 1, State: triage.Open, BodySize: 2,
		}
		if hook.IncludeBody {
			letter.Content = &archive.Content{Properties: json.RawMessage("{}"), Headers: json.RawMessage("{}"), Body: []byte("{}")}
		}
		id, payload, err := renderLetter(letter, "letter.test")
		if err != nil {
			return unrenderable
		}
		return client.send(ctx, id, payload)
	}
	if failure := client.Alert(ctx, alert.SamplePost(now, false, &hook.Policy)); failure != nil || hook.Style == alert.Messages {
		return failure
	}
	pace.Sleep(postGap, ctx.Done())
	return client.Alert(ctx, alert.SamplePost(now, true, &hook.Policy))
}
