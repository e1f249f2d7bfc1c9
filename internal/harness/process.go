// Package harness drives the real coroner binary and makes real dead letters
// for it, on behalf of the tests, the demo and the benchmark.
package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"coroner/internal/rig"
	"coroner/internal/web"
)

// Binary is the path of a built coroner.
type Binary string

// Build compiles coroner into dir. It must be called from within the module.
func Build(ctx context.Context, dir string, flags ...string) (Binary, error) {
	path := filepath.Join(dir, "coroner")
	args := slices.Concat([]string{"build", "-o", path}, flags, []string{"coroner/cmd/coroner"})
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build coroner: %w\n%s", err, output)
	}
	return Binary(path), nil
}

// Settings is the whole environment of a process. It inherits none, so it
// cannot reach the servers of a real installation.
type Settings struct {
	AMQPURL     string
	DatabaseURL string
	Queues      []string
	HTTPAddr    string
	ConfigFile  string
	Extra       []string  // NAME=value; these win
	Input       io.Reader // standard input, if any
}

// Process is a running coroner.
type Process struct {
	cmd    *exec.Cmd
	addr   string
	output lockedBuffer
	exited chan struct{}
}

// Start runs a subcommand in the background.
func (b Binary) Start(s Settings, args ...string) (*Process, error) {
	p := &Process{cmd: rig.Command(string(b), args...), addr: s.HTTPAddr, exited: make(chan struct{})}
	p.cmd.Env = append([]string{
		"CORONER_AMQP_URL=" + s.AMQPURL,
		"CORONER_DATABASE_URL=" + s.DatabaseURL,
		"CORONER_QUEUES=" + strings.Join(s.Queues, ","),
		"CORONER_HTTP_ADDR=" + s.HTTPAddr,
		"CORONER_CONFIG=" + s.ConfigFile,
		"GORACE=halt_on_error=1 atexit_sleep_ms=0",
	}, s.Extra...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = s.Input, &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns all that the process has written, on either stream.
func (p *Process) Output() string { return p.output.String() }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// CPU returns the processor time used by a process that has ended.
func (p *Process) CPU() time.Duration {
	<-p.exited
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, and returns an error unless the process exits 0 in the 10 s that Docker allows.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	defer time.AfterFunc(10*time.Second, p.Kill).Stop()
	if code := p.Wait(); code != 0 {
		return fmt.Errorf("coroner exited with %d:\n%s", code, p.Output())
	}
	return nil
}

// Get fetches one of the process's HTTP endpoints.
func (p *Process) Get(path string) (status int, body string, err error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.addr + path)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Readiness returns the answer of /readyz, or the zero value if there is none.
func (p *Process) Readiness() web.Readiness {
	var readiness web.Readiness
	if _, body, err := p.Get("/readyz"); err == nil {
		_ = json.Unmarshal([]byte(body), &readiness)
	}
	return readiness
}

// Metric returns the sum of the series whose text starts with prefix.
func (p *Process) Metric(prefix string) float64 {
	_, body, _ := p.Get("/metrics")
	sum := 0.0
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
