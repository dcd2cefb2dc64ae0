package policy

import (
	"strings"
	"unicode"

	"github.com/busyhold/busyhold/scalers"
)

// matchWorkers finds each worker's pod by hostname, by IP address, or by the pod's name in its label.
func matchWorkers(workers []scalers.Worker, pods []Pod) []owner {
	if len(workers) == 0 {
		return nil
	}
	index := indexPods(pods)
	owners := make([]owner, len(workers))
	for i := range workers {
		owners[i] = index.find(&workers[i])
	}
	return owners
}

type podIndex struct {
	pods      []Pod
	byAddress map[string]owner // by hostname and by IP
}

func indexPods(pods []Pod) podIndex {
	index := podIndex{pods: pods, byAddress: make(map[string]owner, 2*len(pods))}
	for i := range pods {
		index.add(pods[i].Hostname, owner(i))
		for _, ip := range pods[i].IPs {
			index.add(ip, owner(i))
		}
	}
	return index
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
