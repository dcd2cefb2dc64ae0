package policy

import (
	"strings"
	"unicode"

	"github.com/busyhold/busyhold/scalers"
)

// An owner is the position of a worker's pod in [Target.Pods], or one of these.
type owner int

const (
	// stray workers may be ours, but cannot be traced to a pod.
	stray owner = -1 - iota
	// stranger workers belong to another workload on the same queues.
	stranger
)

// A tracer ties workers to pods.
type tracer struct {
	// strangers are remembered, or each new pod of ours would put them in doubt
	// again. So are the workers of terminating pods, which the broker may
	// report for longer than Kubernetes does their pods.
	strangers map[string]bool
	byKey     map[string]owner // kept only to be filled again
}

// trace finds the owner of each worker.
func (tr *tracer) trace(workers []scalers.Worker, t Target) []owner {
	owners := make([]owner, len(workers))
	if !t.known() {
		for i := range owners {
			owners[i] = stray
		}
		return owners
	}
	if len(workers) == 0 {
		*tr = tracer{}
		return nil
	}

	finder := tr.index(t.Pods)
	matched := make([]bool, len(t.Pods))
	for i := range workers {
		if owners[i] = finder.find(&workers[i]); owners[i] != stray {
			matched[owners[i]] = true
		}
	}
	complete := !t.lacksPods()
	for i, p := range t.Pods {
		complete = complete && (matched[i] || !t.mayWork(p))
	}

	var strangers map[string]bool
	for i, o := range owners {
		id := workers[i].ID
		if o == stray && (complete || tr.strangers[id]) {
			owners[i] = stranger
		}
		if owners[i] == stranger || (o >= 0 && t.Pods[o].Terminating) {
			if strangers == nil {
				strangers = map[string]bool{}
			}
			strangers[id] = true
		}
	}
	tr.strangers = strangers
	return owners
}

type finder struct {
	pods  []Pod
	byKey map[string]owner // by hostname and by IP
}

func (tr *tracer) index(pods []Pod) finder {
	if tr.byKey == nil {
		tr.byKey = make(map[string]owner, 2*len(pods))
	}
	clear(tr.byKey)
	f := finder{pods, tr.byKey}
	for i := range pods {
		f.add(pods[i].Hostname, i)
		for _, ip := range pods[i].IPs {
			f.add(ip, i)
		}
	}
	return f
}

// add lets a live pod take over the address of a terminating one. What two
// live pods share tells neither apart.
func (f finder) add(key string, pod int) {
	other, taken := f.byKey[key]
	switch {
	case key == "":
	case !taken || (other != stray && f.pods[other].Terminating):
		f.byKey[key] = owner(pod)
	case !f.pods[pod].Terminating:
		f.byKey[key] = stray
	}
}

func (f finder) find(w *scalers.Worker) owner {
	short, _, _ := strings.Cut(w.Host, ".")
	for _, key := range [...]string{w.Host, short, w.Address} {
		if o, ok := f.byKey[key]; ok && o != stray {
			return o
		}
	}
	for i := range f.pods {
		if name := f.pods[i].Name; w.Host == name || mentions(w.Label, name) {
			return owner(i)
		}
	}
	return stray
}

// mentions reports whether name stands in text as a whole, so that worker-1 is
// not found in worker-10.
func mentions(text, name string) bool {
	for from := 0; from < len(text); {
		i := strings.Index(text[from:], name)
		if i < 0 {
			return false
		}
		start, end := from+i, from+i+len(name)
		if (start == 0 || !alphanumeric(text[start-1])) && (end == len(text) || !alphanumeric(text[end])) {
			return true
		}
		from = start + 1
	}
	return false
}

func alphanumeric(b byte) bool { return unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) }
