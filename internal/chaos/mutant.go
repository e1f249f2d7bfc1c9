package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"coroner/internal/harness"
)

// The patch goes at the top of subscription.save.
const (
	patchedFile = "subscription.go"
	patchAnchor = "\ts.batches++\n"
	earlyAck    = `	if len(letters) > 0 {
		s.acked = s.committed + len(letters)
		_ = s.conn.Ack(uint64(s.acked))
	}
`
)

// BuildAckingEarly compiles into dir a coroner that acknowledges each batch before
// it commits it, which a campaign must catch. The source is left as it is.
func BuildAckingEarly(ctx context.Context, dir string, flags ...string) (harness.Binary, error) {
	folder, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", "coroner/consumer").Output()
	if err != nil {
		return "", fmt.Errorf("find the package consumer: %w", err)
	}
	original := filepath.Join(strings.TrimSpace(string(folder)), patchedFile)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if bytes.Count(source, []byte(patchAnchor)) != 1 {
		return "", fmt.Errorf("%s no longer has the line %q once; give the patch another anchor", original, patchAnchor)
	}
	patched, overlayFile := filepath.Join(dir, patchedFile), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	if err := errors.Join(err, os.WriteFile(overlayFile, overlay, 0o600),
		os.WriteFile(patched, bytes.Replace(source, []byte(patchAnchor), []byte(earlyAck+patchAnchor), 1), 0o600)); err != nil {
		return "", err
	}
	return harness.Build(ctx, dir, append([]string{"-overlay", overlayFile}, flags...)...)
}
