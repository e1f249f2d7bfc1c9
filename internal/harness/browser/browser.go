// Package browser drives a headless Chromium.
package browser

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"coroner/internal/rig"
)

// Browser is one tab.
type Browser struct {
	ctx      context.Context
	stop     func()
	chromium *rig.Chromium
}

// Start starts a browser that can reach only loopback by name.
func Start(ctx context.Context) (*Browser, error) {
	chromium, err := rig.PrepareChromium(ctx)
	if err != nil {
		return nil, err
	}
	ctx, stopProcess := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium.Program), chromedp.NoInheritEnv, chromedp.Env(chromium.Env...), chromedp.StartTimeout(2*time.Minute),
		chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))...)
	ctx, stopTab := chromedp.NewContext(ctx)
	b := &Browser{ctx, func() { stopTab(); stopProcess() }, chromium}
	if err := chromedp.Do(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Close ends the browser.
func (b *Browser) Close() error {
	b.stop()
	return b.chromium.Close()
}

// Run carries out an action, and gives up after a minute.
func Run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Go carries out steps that lead to another page, waits for that, and returns its status.
func (b *Browser) Go(steps ...chromedp.Action[chromedp.Void]) (int, error) {
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, steps...)
	if err != nil {
		return 0, err
	}
	return int(response.Status), nil
}

// Pose makes the window as wide as a device's, with a light or a dark theme.
func (b *Browser) Pose(width int64, theme string) error {
	_, sizeErr := Run(b, chromedp.EmulateViewport(width, 800))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	return errors.Join(sizeErr, err)
}

// Photograph writes the whole page to a PNG file.
func (b *Browser) Photograph(path string) error {
	image, err := Run(b, chromedp.FullScreenshot(100))
	if err != nil {
		return err
	}
	return os.WriteFile(path, image, 0o644)
}
