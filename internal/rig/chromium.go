package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

var chromiumSoftware = software{
	packageName: "chromium",
	debianParts: []string{"chromium", "fonts-dejavu-core"},
	inDebian: func(root string) (programs, error) {
		return programs{bin: filepath.Join(root, "usr/lib/chromium")}, nil
	},
	afterUnpack: relocatePulseAudio,
}

// relocatePulseAudio puts the libraries that libpulse looks for at a fixed path beside the others.
func relocatePulseAudio(root string) (err error) {
	for _, path := range glob(root, "usr/lib/*-linux-*/pulseaudio/*.so") {
		err = errors.Join(err, os.Rename(path, filepath.Join(path, "../..", filepath.Base(path))))
	}
	return err
}

// fontConfig adds the unpacked fonts to the machine's, of which there may be none.
const fontConfig = `<fontconfig><include ignore_missing="yes">/etc/fonts/fonts.conf</include><dir>%s</dir><cachedir>%s</cachedir></fontconfig>`

// Chromium is a browser for a driver to start, with a private home.
type Chromium struct {
	Program string
	Env     []string // all of it

	dir *workDir
}

func findChromium(ctx context.Context) (programs, error) {
	if path, err := exec.LookPath("chromium"); err == nil {
		return programs{bin: filepath.Dir(path)}, nil
	}
	found, err := chromiumSoftware.fromDebian(ctx)
	if err != nil {
		return found, fmt.Errorf("none is on PATH, and Debian's cannot be unpacked: %w", err)
	}
	return found, nil
}

// PrepareChromium finds the one on PATH, or else Debian's.
func PrepareChromium(ctx context.Context) (*Chromium, error) {
	found, err := findChromium(ctx)
	if err != nil {
		return nil, fmt.Errorf("find Chromium: %w", err)
	}
	dir, err := newWorkDir()
	if err != nil {
		return nil, err
	}
	if err := dir.write("fonts.conf", fmt.Sprintf(fontConfig, filepath.Join(found.bin, "../../share/fonts"), dir.join("fonts"))); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &Chromium{filepath.Join(found.bin, "chromium"), found.environ(dir.path, "FONTCONFIG_FILE="+dir.join("fonts.conf")), dir}, nil
}

// Close removes its home.
func (c *Chromium) Close() error { return c.dir.Close() }
