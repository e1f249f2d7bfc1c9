package ops

import (
	"context"
	"slices"

	"coroner/archive"
	"coroner/triage"
)

// RetryWebhook is archive.Store's, for a webhook that is known.
func RetryWebhook(ctx context.Context, store *archive.Store, name string, act triage.Act) (letters int64, err error) {
	hooks, err := store.Webhooks(ctx)
	if err != nil {
		return 0, err
	}
	if !slices.ContainsFunc(hooks, func(h archive.Webhook) bool { return h.Name == name }) {
		return 0, Refuse(Missing, "no webhook %q is known; see: coroner webhooks", name)
	}
	return store.RetryWebhook(ctx, name, act)
}
