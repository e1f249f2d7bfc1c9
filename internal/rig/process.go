package rig

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout   = 3 * time.Minute
	stopTimeout    = 30 * time.Second
	probeTimeout   = 5 * time.Second
	probeInterval  = 50 * time.Millisecond
	outputTailSize = 4 << 10
)

// Command is exec.Command for a process that is killed when this one ends,
// however it ends, and that has its own process group, so that Ctrl-C at the
// terminal does not reach it. Do not start it from a goroutine that exits while
// locked to its thread: Linux takes that for the end of the parent.
func Command(name string, args ...string) *exec.Cmd {
	return tiedCommand(syscall.SIGKILL, name, args...)
}

// process is a started command and the end of what it has printed.
type process struct {
	name   string
	pid    int
	output tail
	done   chan struct{} // closed once it and every descendant that shares its output have ended
	err    error         // set before done is closed
}

func startProcess(name string, cmd *exec.Cmd) (*process, error) {
	p := &process{name: name, done: make(chan struct{})}
	cmd.Stderr = &p.output
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	cmd.WaitDelay = stopTimeout
	started := make(chan error)
	go func() {
		// The child lives only as long as this thread, so let nobody else end it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p.pid = cmd.Process.Pid
	return p, nil
}

// run runs cmd to its end. A failure quotes the end of its output.
func run(ctx context.Context, name string, cmd *exec.Cmd) error {
	p, err := startProcess(name, cmd)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return errors.Join(p.failure(ctx.Err()), p.kill())
	case <-p.done:
	}
	if p.err != nil {
		return p.failure(p.err)
	}
	return nil
}

// running is false for a nil process, so kill and stop need no started one.
func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// kill sends SIGKILL to the process group and waits for its end.
func (p *process) kill() error {
	if !p.running() {
		return nil
	}
	if err := signal(-p.pid, syscall.SIGKILL); err != nil {
		return fmt.Errorf("kill %s: %w", p.name, err)
	}
	<-p.done
	return nil
}

// stop asks the process to end with sig, and kills it if that takes too long.
func (p *process) stop(ctx context.Context, sig syscall.Signal) error {
	if !p.running() {
		return nil
	}
	if err := signal(p.pid, sig); err != nil {
		return fmt.Errorf("stop %s: %w", p.name, err)
	}
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-time.After(stopTimeout):
	}
	return p.kill()
}

// await calls probe until it succeeds, and gives up as soon as the process ends.
func (p *process) await(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		attempt, cancelAttempt := context.WithTimeout(ctx, probeTimeout)
		err := probe(attempt)
		cancelAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.failure(errors.Join(errors.New("ended before it was ready"), p.err))
		case <-ctx.Done():
			return p.failure(fmt.Errorf("not ready (%w): %w", ctx.Err(), err))
		case <-time.After(probeInterval):
		}
	}
}

func (p *process) failure(err error) error {
	return fmt.Errorf("%s: %w\n%s", p.name, err, p.output.String())
}

// signal treats a process that has already gone as signalled.
func signal(pid int, sig syscall.Signal) error {
	if err := syscall.Kill(pid, sig); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// tail is a writer that keeps the last outputTailSize bytes.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, lastBytes(b, outputTailSize)...)
	t.kept = lastBytes(t.kept, outputTailSize)
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.kept))
}

func lastBytes(b []byte, n int) []byte {
	return b[max(0, len(b)-n):]
}
