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

// trace finds the owner of each worker.
func (h *History) trace(workers []scalers.Worker, t Target) []owner {
	owners := make([]owner, len(workers))
	if !t.known() {
		for i := range owners {
			owners[i] = stray
		}
		return owners
	}

	finder := newFinder(t.Pods)
	matched := make([]bool, len(t.Pods))
	for i, w := range workers {
		if owners[i] = finder.find(w); owners[i] != stray {
			matched[owners[i]] = true
		}
	}
	// A pod's status is late, so even a pending one may have a worker already.
	complete := true
	for i, p := range t.Pods {
		complete = complete && (matched[i] || t.leaving(p) || p.Phase == Unscheduled)
	}

	// Strangers are remembered, or each new pod of ours would put them in doubt again.
	var strangers map[string]bool
	for i, w := range workers {
		if owners[i] == stray && (complete || h.strangers[w.ID]) {
			if strangers == nil {
				strangers = map[string]bool{}
			}
			owners[i], strangers[w.ID] = stranger, true
		}
	}
	h.strangers = strangers
	return owners
}

type finder struct {
	pods  []Pod
	byKey map[string]owner // by hostname and by IP
}

func newFinder(pods []Pod) finder {
	f := finder{pods: pods}
	if len(pods) > 0 {
		f.byKey = make(map[string]owner, 2*len(pods))
	}
	for i, p := range pods {
		f.add(p.Hostname, i)
		for _, ip := range p.IPs {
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

func (f finder) find(w scalers.Worker) owner {
	short, _, _ := strings.Cut(w.Host, ".")
	for _, key := range [...]string{w.Host, short, w.Address} {
		if o, ok := f.byKey[key]; ok && o != stray {
			return o
		}
	}
	for i, p := range f.pods {
		if w.Host == p.Name || mentions(w.Label, p.Name) {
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
