package sidekiq

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// maxInfo is the longest `info` that is decoded. That of 500 queues is about 35 KB.
const maxInfo = 256 << 10

// A profile is what a process says of itself when it starts.
type profile struct {
	host        string
	concurrency int
	// queues are those that it announced, and any whose jobs it was later seen
	// to run. They are sorted, and nil if it announced none.
	queues     []string
	queuesSize int // in bytes
	// capsules is nil unless its threads are divided among its queues.
	capsules []capsule
	// dynamic means that it has run a job from a queue that it did not announce.
	dynamic bool
}

// A capsule is a group of threads that serves some of a process's queues.
type capsule struct {
	queues      []string // nil for all of them
	concurrency int      // 0 if unknown
}

// capsuleOf returns the threads that serve a queue, and whether the process is known to have any.
func (p *profile) capsuleOf(queue string) (all capsule, known bool) {
	if p.capsules == nil {
		return capsule{concurrency: p.concurrency}, p.queues != nil && !p.dynamic
	}
	for _, c := range p.capsules {
		if slices.Contains(c.queues, queue) {
			all = capsule{slices.Concat(all.queues, c.queues), all.concurrency + c.concurrency}
		}
	}
	return all, all.queues != nil
}

// parseProfile reads `info` and `concurrency`. Whatever is missing or
// malformed stays unknown, which the callers take as "could be anything".
func parseProfile(identity, info, concurrency string) profile {
	var doc struct {
		Hostname    string   `json:"hostname"`
		Concurrency int      `json:"concurrency"`
		Queues      []string `json:"queues"`
		// Weights has an entry for each capsule. Before Sidekiq 8.0.9 it is all that is said of them.
		Weights  []map[string]json.RawMessage `json:"weights"`
		Capsules map[string]struct {
			Concurrency int                        `json:"concurrency"`
			Weights     map[string]json.RawMessage `json:"weights"`
		} `json:"capsules"`
	}
	if len(info) <= maxInfo {
		_ = json.Unmarshal([]byte(info), &doc)
	}

	queues, threads := doc.Queues, 0
	var capsules []capsule
	for _, c := range doc.Capsules {
		capsules = append(capsules, capsule{slices.Collect(maps.Keys(c.Weights)), c.Concurrency})
		queues = slices.AppendSeq(queues, maps.Keys(c.Weights))
		threads += c.Concurrency
	}
	if capsules == nil {
		for _, weights := range doc.Weights {
			capsules = append(capsules, capsule{queues: slices.Collect(maps.Keys(weights))})
		}
	}
	slices.Sort(queues)
	p := profile{
		host:        cmp.Or(doc.Hostname, hostOf(identity)),
		concurrency: max(0, cmp.Or(threadCount(concurrency), doc.Concurrency, threads)),
	}
	for _, name := range slices.Compact(queues) {
		p.queues = append(p.queues, name)
		p.queuesSize += announcedQueueSize + len(name)
	}
	if len(capsules) > 1 {
		p.capsules = capsules
		for _, c := range capsules {
			p.queuesSize += announcedQueueSize * (1 + len(c.queues))
		}
	}
	return p
}

// learnQueue notes that the process takes jobs from a queue, as with
// sidekiq-dynamic-queues it can without announcing it. It reports whether that is news.
func (p *profile) learnQueue(name string) bool {
	i, known := slices.BinarySearch(p.queues, name)
	if known || name == "" || p.queues == nil {
		return false
	}
	p.queues, p.dynamic = slices.Insert(p.queues, i, name), true
	p.queuesSize += announcedQueueSize + len(name)
	return true
}

// hostOf takes the host from an identity, which is host:pid:nonce.
func hostOf(identity string) string {
	host, _, _ := strings.Cut(identity, ":")
	return host
}
