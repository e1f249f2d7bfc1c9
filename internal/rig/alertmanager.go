package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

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

// StartAlertmanager starts the one on PATH, or else Debian's.
func StartAlertmanager(ctx context.Context) (*Alertmanager, error) {
	a := &Alertmanager{}
	if err := a.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Alertmanager: %w", err), a.Close())
	}
	return a, nil
}

func (a *Alertmanager) start(ctx context.Context) error {
	program, err := findTool(ctx, "prometheus-alertmanager", relocateAlertmanager, "prometheus-alertmanager", "alertmanager")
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
	cmd := program.Command(a.dir.path, "--config.file="+a.dir.join("config.yml"), "--storage.path="+a.dir.join("data"),
		"--web.listen-address="+address(port), "--cluster.listen-address=")
	cmd.Dir = program.bin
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
