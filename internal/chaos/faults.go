package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"coroner/internal/pace"
	"coroner/internal/rig"
)

const (
	// faultGap is the least time between the starts of two faults.
	faultGap = 500 * time.Millisecond
	// pileUp is long enough for a replica to take letters that it then cannot commit, or acknowledge.
	pileUp = 400 * time.Millisecond
)

// injector carries out a schedule. Faults overlap, but each thing suffers one
// at a time, and the cluster always keeps a majority.
type injector struct {
	*stage
	nodeLocks              [clusterSize]sync.Mutex
	majority, postgresLock sync.Mutex
}

// run returns once every fault has been undone.
func (in *injector) run(ctx context.Context, faults []fault) error {
	running, ctx := errgroup.WithContext(ctx)
	for i, f := range faults {
		for pace.Sleep(faultGap, ctx.Done()) && in.ledger.owed() < f.after {
			continue
		}
		if ctx.Err() != nil {
			break
		}
		victim, locks, inflict := in.aim(ctx, f)
		for _, lock := range locks {
			lock.Lock()
		}
		in.Logf("fault %d at message %d: %s (%s) for %s", i+1, in.ledger.owed(), f.kind, victim, f.lasts)
		running.Go(func() error {
			for _, lock := range locks {
				defer lock.Unlock()
			}
			return inflict(func() { pace.Sleep(f.lasts, ctx.Done()) })
		})
	}
	return running.Wait()
}

// aim returns what a fault strikes, the locks that it needs, and a function that inflicts it, waits and undoes it.
func (in *injector) aim(ctx context.Context, f fault) (victim string, locks []sync.Locker, inflict func(wait func()) error) {
	node, nodeLock := in.nodes[f.target], &in.nodeLocks[f.target]
	victim = fmt.Sprint("node ", f.target)
	switch f.kind {
	case KillNode:
		return victim, []sync.Locker{&in.majority, nodeLock}, func(wait func()) error { return crash(ctx, node, wait) }
	case RaiseAlarm:
		return victim, []sync.Locker{nodeLock}, func(wait func()) error { return raiseAlarm(ctx, node, wait) }
	case CrashPostgres:
		return "all its processes", []sync.Locker{&in.postgresLock}, func(wait func()) error { return crash(ctx, in.postgres, wait) }
	}
	i := in.drainerOf(ctx, f.target)
	return fmt.Sprint("replica ", i), []sync.Locker{in.replicas[i]}, func(wait func()) error { return in.replicas[i].suffer(f, wait) }
}

// drainerOf returns the replica that drains a DLQ. If there is none, or a fault is upon it, it returns one that is free, if any is.
func (in *injector) drainerOf(ctx context.Context, dlq int) int {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var name string
	_ = in.site.SQL.QueryRow(ctx, `SELECT coalesce(replica, '') FROM coroner.dlqs WHERE dlq = $1`, dlqs[dlq]).Scan(&name) // it may be down
	first := slices.IndexFunc(in.replicas, func(r *replica) bool { return strings.HasSuffix(name, "/"+r.settings.HTTPAddr) })
	if first < 0 {
		first = dlq
	}
	for step := range in.replicas {
		if i := (first + step) % len(in.replicas); in.replicas[i].TryLock() {
			in.replicas[i].Unlock()
			return i
		}
	}
	return first
}

type server interface {
	Kill() error
	Restart(context.Context) error
}

func crash(ctx context.Context, s server, wait func()) error {
	if err := s.Kill(); err != nil {
		return err
	}
	wait()
	return s.Restart(ctx)
}

// raiseAlarm blocks the publishers of the whole cluster.
func raiseAlarm(ctx context.Context, node *rig.Broker, wait func()) error {
	if err := node.Control(ctx, "set_vm_memory_high_watermark", "0"); err != nil {
		return err
	}
	wait()
	return node.Control(ctx, "set_vm_memory_high_watermark", "0.6")
}

func (r *replica) suffer(f fault, wait func()) error {
	links := r.brokers
	if f.kind == KillBeforeCommit || f.kind == CutDatabase || f.kind == FreezeDatabase {
		links = r.database
	}
	switch f.kind {
	case StopReplica:
		r.process.Signal(syscall.SIGSTOP)
		wait()
		r.process.Signal(syscall.SIGCONT)
	case CutBroker, CutDatabase:
		links.each((*rig.Proxy).Down)
		wait()
		links.each((*rig.Proxy).Restore)
	case FreezeBroker, FreezeDatabase:
		links.each(func(p *rig.Proxy) { p.Freeze() })
		if wait(); !f.heals {
			links.each((*rig.Proxy).Cut)
		}
		links.each((*rig.Proxy).Restore)
	default:
		if f.kind != KillReplica {
			// Only what goes to the database, or the acks, are held back. Deliveries still come.
			links.each(func(p *rig.Proxy) { p.Freeze(rig.ToServer) })
			time.Sleep(pileUp)
		}
		r.process.Kill()
		links.each((*rig.Proxy).Cut)
		wait()
		return r.start()
	}
	return nil
}
