package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

var alertmanagerSoftware = software{
	packageName: "prometheus-alertmanager",
	debianParts: []string{"prometheus-alertmanager"},
	inDebian:    func(root string) (programs, error) { return programs{bin: filepath.Join(root, "usr/bin")}, nil },
	afterUnpack: relocateAlertmanager,
}

// relocateAlertmanager makes the path of the templates in Debian's build relative to the unpacked tree.
func relocateAlertmanager(root string) error {
	path := filepath.Join(root, "usr/bin/prometheus-alertmanager")
	program, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, bytes.ReplaceAll(program, []byte("/usr/share/prometheus/"), []byte("..///share/prometheus/")), 0o755)
}

// Alertmanager is a private Prometheus Alertmanager that notifies nobody.
type Alertmanager struct {
	URL string

	dir     *workDir
	ports   portLease
	process *process
}

func findAlertmanager(ctx context.Context) (string, error) {
	for _, name := range []string{"prometheus-alertmanager", "alertmanager"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	found, err := alertmanagerSoftware.fromDebian(ctx)
	if err != nil {
		return "", fmt.Errorf("none is on PATH, and Debian's cannot be unpacked: %w", err)
	}
	return filepath.Join(found.bin, "prometheus-alertmanager"), nil
}

// StartAlertmanager starts the one on PATH, or else Debian's.
func StartAlertmanager(ctx context.Context) (*Alertmanager, error) {
	a := &Alertmanager{}
	if err := a.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Alertmanager: %w", err), a.Close())
	}
	return a, nil
}

func (a *Alertmanager) start(ctx context.Context) error {
	program, err := findAlertmanager(ctx)
	if err != nil {
		return err
	}
	if a.dir, err = newWorkDir(); err != nil {
		return err
	}
	var port int
	if err := errors.Join(a.ports.reserve(&port), a.dir.write("config.yml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")); err != nil {
		return err
	}
	cmd := Command(program, "--config.file="+a.dir.join("config.yml"), "--storage.path="+a.dir.join("data"),
		"--web.listen-address="+address(port), "--cluster.listen-address=")
	cmd.Dir, cmd.Env = filepath.Dir(program), programs{}.environ(a.dir.path)
	if a.process, err = startProcess("alertmanager", cmd); err != nil {
		return err
	}
	a.URL = "http://" + address(port)
	return a.process.await(ctx, func(ctx context.Context) error { return listening(ctx, port) })
}

// Close ends it and removes its data.
func (a *Alertmanager) Close() error {
	defer a.ports.release()
	return errors.Join(a.process.kill(), a.dir.Close())
}
