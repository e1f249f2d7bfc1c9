package rig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// The versions of conda-forge's builds.
const (
	celeryVersion = "5.6.3"
	nodeVersion   = "22"
)

// Interpreter runs scripts that use a messaging framework.
type Interpreter struct {
	name string
	programs
}

func condaInterpreter(ctx context.Context, name, packageName, version string) (Interpreter, error) {
	inConda := func(prefix string) programs { return programs{bin: filepath.Join(prefix, "bin")} }
	found, err := software{packageName: packageName, inConda: inConda}.fromConda(ctx, version)
	if err != nil {
		return Interpreter{}, fmt.Errorf("get %s from conda-forge: %w", packageName, err)
	}
	return Interpreter{name, found}, nil
}

// Celery returns a Python that has Celery. It needs micromamba on PATH.
func Celery(ctx context.Context) (Interpreter, error) {
	return condaInterpreter(ctx, "python", "celery", celeryVersion)
}

// Node returns a Node.js that has the packages in dir's package-lock.json. It needs micromamba on PATH.
func Node(ctx context.Context, dir string) (Interpreter, error) {
	lock, err := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	if err != nil {
		return Interpreter{}, err
	}
	node, err := condaInterpreter(ctx, "node", "nodejs", nodeVersion)
	if err != nil {
		return Interpreter{}, err
	}
	hash := sha256.Sum256(lock)
	prefix, err := cached(ctx, fmt.Sprintf("npm-%x", hash[:6]), func(ctx context.Context, prefix, scratch string) error {
		if err := os.CopyFS(prefix, os.DirFS(dir)); err != nil {
			return err
		}
		cmd := installer(prefix, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--cache", scratch)
		cmd.Env = append(os.Environ(), "PATH="+node.bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
		return run(ctx, "npm ci", cmd)
	})
	node.env = []string{"NODE_PATH=" + filepath.Join(prefix, "node_modules")}
	return node, err
}

// Worker is a running script.
type Worker struct {
	process *process
}

// Start runs a script in home, with no environment but settings and what it needs to run.
func (i Interpreter) Start(home, script string, settings ...string) (*Worker, error) {
	script, err := filepath.Abs(script)
	if err != nil {
		return nil, err
	}
	cmd := Command(filepath.Join(i.bin, i.name), script)
	cmd.Dir, cmd.Env = home, i.environ(home, settings...)
	p, err := startProcess(filepath.Base(script), cmd)
	return &Worker{p}, err
}

// Await calls probe until it succeeds. It fails, with the end of the worker's output, as soon as the worker ends.
func (w *Worker) Await(ctx context.Context, probe func(context.Context) error) error {
	return w.process.await(ctx, probe)
}

// Close kills the worker.
func (w *Worker) Close() error { return w.process.kill() }
