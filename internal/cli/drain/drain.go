// Package drain quiets the Sidekiq processes of a container and waits for
// their jobs. It reads only /proc, so it needs neither Redis nor Ruby.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	pollInterval = 200 * time.Millisecond
	// startTimeout is how long an entrypoint gets to start Sidekiq, unless a
	// command line in the container mentions it.
	startTimeout = 5 * time.Second
)

// ErrNoSidekiq means that the container has nothing to drain.
var ErrNoSidekiq = errors.New("no Sidekiq process runs in this container; the hook belongs on the worker's container")

// Drain quiets every Sidekiq process, those that start meanwhile included, and
// returns once none has a job. If ctx ends first, the error says what was
// left. Each change is reported to out.
func (c *Container) Drain(ctx context.Context, out io.Writer) error {
	d := &drainer{container: c, out: out, began: time.Now(), known: map[int]*progress{}}
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		pending, err := d.step()
		if err != nil {
			return err
		}
		if len(pending) == 0 {
			d.report("done after %s: no job is running", d.elapsed())
			return nil
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return fmt.Errorf("gave up after %s: %s", d.elapsed(), strings.Join(pending, "; "))
		}
	}
}

type drainer struct {
	container                   *Container
	out                         io.Writer
	began                       time.Time
	known                       map[int]*progress
	sawSidekiq, reportedWaiting bool
}

// progress is what has been done and said about one process.
type progress struct {
	signalled, whileBooting bool
	reported                string
}

// step looks once, and returns what there is still to wait for.
func (d *drainer) step() (pending []string, err error) {
	all, err := d.container.processes()
	if err != nil {
		return nil, err
	}
	workers := workersAmong(all)
	if len(workers) > 0 {
		d.sawSidekiq = true
	}
	if !d.sawSidekiq {
		return d.awaitStart(all)
	}
	for _, pid := range slices.Sorted(maps.Keys(d.known)) {
		if !slices.ContainsFunc(workers, func(w worker) bool { return w.pid == pid }) {
			d.report("process %d has ended", pid)
			delete(d.known, pid)
		}
	}
	// One process that cannot be signalled must not cut short the wait for the others.
	var refused []error
	for _, w := range workers {
		if err := d.quiet(w); err != nil {
			refused = append(refused, err)
		} else if !w.drained() {
			pending = append(pending, fmt.Sprintf("process %d %s", w.pid, w.state()))
		}
	}
	if len(pending) > 0 {
		return pending, nil
	}
	return nil, errors.Join(refused...)
}

func (d *drainer) awaitStart(all []process) ([]string, error) {
	if time.Since(d.began) >= startTimeout && !slices.ContainsFunc(all, process.mayStartSidekiq) {
		return nil, ErrNoSidekiq
	}
	if !d.reportedWaiting {
		d.reportedWaiting = true
		d.report("waiting for Sidekiq to start")
	}
	return []string{"Sidekiq has not started"}, nil
}

// quiet signals a process if it is ready for that, and reports any change in its state.
func (d *drainer) quiet(w worker) error {
	p := d.known[w.pid]
	if p == nil {
		p = &progress{}
		d.known[w.pid] = p
		if w.behindShell {
			d.report("process %d runs behind a shell, which may not pass SIGTERM on: start it with exec", w.pid)
		}
	}
	// Without a handler, TSTP freezes a process or is lost. A handler seen
	// during boot may be some gem's, so the signal is repeated after boot.
	bootedSinceSignal := p.whileBooting && !w.booting
	needsSignal := !p.signalled || bootedSinceSignal
	if needsSignal && w.handlesTSTP && !w.stopping {
		if err := d.container.quiet(w.pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("cannot quiet process %d; the hook must run as Sidekiq's user: %w", w.pid, err)
		}
		if !p.signalled {
			d.report("told process %d to take no more jobs", w.pid)
		}
		p.signalled, p.whileBooting = true, w.booting
	}
	if state := w.state(); state != p.reported {
		p.reported = state
		d.report("process %d %s", w.pid, state)
	}
	return nil
}

func (d *drainer) elapsed() time.Duration {
	return time.Since(d.began).Round(100 * time.Millisecond)
}

func (d *drainer) report(format string, args ...any) {
	// The drain matters more than its report.
	_, _ = fmt.Fprintf(d.out, "busyhold drain: "+format+"\n", args...)
}
