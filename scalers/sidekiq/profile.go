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
}

// parseProfile reads `info` and `concurrency`. Whatever is missing or
// malformed stays unknown, which the callers take as "could be anything".
func parseProfile(identity, info, concurrency string) profile {
	var doc struct {
		Hostname    string   `json:"hostname"`
		Concurrency int      `json:"concurrency"`
		Queues      []string `json:"queues"`
		Capsules    map[string]struct {
			Concurrency int                        `json:"concurrency"`
			Weights     map[string]json.RawMessage `json:"weights"`
		} `json:"capsules"`
	}
	if len(info) <= maxInfo {
		_ = json.Unmarshal([]byte(info), &doc)
	}

	queues, threads := doc.Queues, 0
	for _, capsule := range doc.Capsules {
		queues = slices.AppendSeq(queues, maps.Keys(capsule.Weights))
		threads += capsule.Concurrency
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
	return p
}

// learnQueue notes that the process takes jobs from a queue, as with
// sidekiq-dynamic-queues it can without announcing it. It reports whether that is news.
func (p *profile) learnQueue(name string) bool {
	i, known := slices.BinarySearch(p.queues, name)
	if known || name == "" || p.queues == nil {
		return false
	}
	p.queues = slices.Insert(p.queues, i, name)
	p.queuesSize += announcedQueueSize + len(name)
	return true
}

// hostOf takes the host from an identity, which is host:pid:nonce.
func hostOf(identity string) string {
	host, _, _ := strings.Cut(identity, ":")
	return host
}
