package policy

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/busyhold/busyhold/scalers"
)

// An owner is the position of a worker's pod in [Target.Pods], or one of these.
type owner int

const (
	// unmatched workers may be ours, but match no pod.
	unmatched owner = -1 - iota
	// foreign workers belong to another workload.
	foreign
)

func (o owner) isPod() bool { return o >= 0 }

// A podIndex finds a worker's pod by hostname, by IP address, or by the pod's name in its label.
type podIndex struct {
	pods      []Pod
	byAddress map[string]owner // by hostname and by IP
	// names are all by which a worker can be found.
	names []string
}

func newPodIndex(pods []Pod) podIndex {
	x := podIndex{pods: pods, byAddress: map[string]owner{}}
	for i, p := range pods {
		x.add(p.Hostname, owner(i))
		for _, ip := range p.IPs {
			x.add(ip, owner(i))
		}
		x.names = append(append(x.names, p.Name, p.Hostname), p.IPs...)
	}
	x.names = slices.Compact(x.names)
	return x
}

// add lets a live pod take over the address of a terminating one. An address
// that two live pods share matches neither.
func (x podIndex) add(address string, pod owner) {
	if address == "" {
		return
	}
	other, taken := x.byAddress[address]
	switch {
	case !taken, other.isPod() && x.pods[other].Terminating:
		x.byAddress[address] = pod
	case !x.pods[pod].Terminating:
		x.byAddress[address] = unmatched
	}
}

func (x podIndex) find(w *scalers.Worker) owner {
	shortHost, _, _ := strings.Cut(w.Host, ".")
	for _, address := range [...]string{w.Host, shortHost, w.Address} {
		if pod, found := x.byAddress[address]; found && pod.isPod() {
			return pod
		}
	}
	for i := range x.pods {
		if p := &x.pods[i]; w.Host == p.Name || containsWord(w.Label, p.Name) || containsWord(w.Label, p.Hostname) {
			return owner(i)
		}
	}
	return unmatched
}

// ordinal ends the name of a StatefulSet's pod. Unlike a Deployment's, such a name can be the end of another.
var ordinal = regexp.MustCompile(`-\d{1,4}$`)

// containsWord finds worker-1 neither in worker-10 nor in mail-worker-1.
func containsWord(text, word string) bool {
	for from := 0; word != "" && from < len(text); {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return false
		}
		start := from + i
		endsLongerName := strings.HasSuffix(text[:start], "-") && ordinal.MatchString(word)
		if !endsLongerName && !isAlphanumericAt(text, start-1) && !isAlphanumericAt(text, start+len(word)) {
			return true
		}
		from = start + 1
	}
	return false
}

func isAlphanumericAt(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	return unicode.In(rune(text[i]), unicode.Letter, unicode.Digit)
}
