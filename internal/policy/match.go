package policy

import (
	"slices"
	"strings"
	"unicode"

	"github.com/busyhold/busyhold/scalers"
)

// A podIndex finds a worker's pod by hostname, by IP address, or by the pod's name in its label.
type podIndex struct {
	pods      []Pod
	byAddress map[string]owner // by hostname and by IP
	// names are all by which a worker can be found.
	names []string
}

// rebuilt returns the index of the pods. It is cheap if they have the addresses that they have in x.
func (x podIndex) rebuilt(pods []Pod) podIndex {
	if x.fits(pods) {
		x.pods = pods
		return x
	}
	x = podIndex{pods: pods, byAddress: make(map[string]owner, 2*len(pods))}
	for i := range pods {
		x.add(pods[i].Hostname, owner(i))
		for _, ip := range pods[i].IPs {
			x.add(ip, owner(i))
		}
		x.names = append(append(x.names, pods[i].Name, pods[i].Hostname), pods[i].IPs...)
	}
	x.names = slices.Compact(x.names)
	return x
}

func (x podIndex) fits(pods []Pod) bool {
	if len(pods) != len(x.pods) {
		return false
	}
	for i := range pods {
		a, b := &pods[i], &x.pods[i]
		if a.Name != b.Name || a.Hostname != b.Hostname || a.Terminating != b.Terminating || !slices.Equal(a.IPs, b.IPs) {
			return false
		}
	}
	return true
}

func (x podIndex) ownersOf(workers []scalers.Worker) []owner {
	owners := make([]owner, len(workers))
	for i := range workers {
		owners[i] = x.find(&workers[i])
	}
	return owners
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
		if name := x.pods[i].Name; w.Host == name || containsWord(w.Label, name) {
			return owner(i)
		}
	}
	return unmatched
}

// containsWord does not find worker-1 in worker-10.
func containsWord(text, word string) bool {
	for from := 0; from < len(text); {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return false
		}
		start := from + i
		if !isAlphanumericAt(text, start-1) && !isAlphanumericAt(text, start+len(word)) {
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
