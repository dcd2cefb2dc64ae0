package engine

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/busyhold/busyhold/internal/budget"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/history"
)

// pasts are those of forgotten workloads. KEDA moves between replicas whenever it
// reconnects, and a report needs what each of them saw. The engine's lock guards them.
type pasts map[workloadKey]*past

// pastFor returns what is remembered of a workload that has come back, or else an empty past.
func (e *Engine) pastFor(key workloadKey) *past {
	if p := e.pasts[key]; p != nil {
		return p
	}
	if len(e.workloads)+len(e.pasts) < budget.MaxFineHistories {
		return &past{History: history.New(history.Fine), maxStopped: budget.FineEntries}
	}
	return &past{History: history.New(history.Coarse), maxStopped: budget.CoarseEntries}
}

// keep makes room by dropping the past that ended first.
func (all pasts) keep(key workloadKey, p *past) {
	if p.Totals().Covered == 0 {
		return
	}
	all[key] = p
	if len(all) > budget.MaxForgottenHistories {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(all)), func(a, b workloadKey) int { return all[a].End().Compare(all[b].End()) })
		delete(all, oldest)
	}
}

func (all pasts) expire(now time.Time) {
	maps.DeleteFunc(all, func(_ workloadKey, p *past) bool { return now.Sub(p.End()) > history.Retention })
}

// Histories yields what is remembered of the workloads, forgotten ones too.
func (e *Engine) Histories(f Filter) iter.Seq[status.History] {
	return func(yield func(status.History) bool) {
		for _, key := range e.rememberedKeys(f) {
			if h := e.historyOf(key); len(h.Periods) > 0 && !yield(h) {
				return
			}
		}
	}
}

func (e *Engine) rememberedKeys(f Filter) []workloadKey {
	e.mu.Lock()
	defer e.mu.Unlock()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(e.workloads)), maps.Keys(e.pasts))
	keys = slices.DeleteFunc(keys, func(key workloadKey) bool { return !f.matches(key) })
	slices.SortFunc(keys, func(a, b workloadKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	return keys
}

func (e *Engine) historyOf(key workloadKey) status.History {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := e.pasts[key]
	if w := e.workloads[key]; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		p = w.past
	}
	if p == nil {
		return status.History{}
	}
	return status.History{
		Namespace: key.namespace, Name: key.name, Setup: p.setup,
		Periods: slices.Collect(p.Periods(time.Now())), Stopped: slices.Clone(p.stopped),
	}
}
