package policy

import (
	"slices"
	"time"
)

const (
	// assumedStart stands in until a pod has been seen to start.
	assumedStart = 30 * time.Second
	startsKept   = 8
)

// A startup is how long pods take from their creation to their worker's first report.
type startup struct {
	takes time.Duration
	// remaining is how much longer the pods that are starting now should need, on average.
	remaining time.Duration
	// failed counts those that have taken far longer than that.
	failed int

	starting []string        // UIDs
	seen     []time.Duration // the latest starts
}

func followStartup(r reading, w *work, last *startup) startup {
	s := startup{seen: last.seen}
	var ages []time.Duration
	for i := range r.target.Pods {
		p := &r.target.Pods[i]
		switch {
		case r.target.leaving(p), p.Created.IsZero():
		case !w.pods[i].hasWorker:
			s.starting = append(s.starting, p.UID)
			// A Ready pod's worker may only be hidden by a proxy.
			if p.Phase < Ready || w.unmatched == 0 {
				ages = append(ages, r.now.Sub(p.Created))
			}
		case slices.Contains(last.starting, p.UID) && r.now.Sub(p.Created) < 2*podStarts:
			s.seen = append(slices.Clip(s.seen[max(0, len(s.seen)+1-startsKept):]), r.now.Sub(p.Created))
		}
	}

	s.takes = assumedStart
	if sorted := slices.Sorted(slices.Values(s.seen)); len(sorted) > 0 {
		s.takes = sorted[len(sorted)*3/4]
	}
	s.remaining = s.takes
	if len(ages) > 0 {
		s.remaining = 0
	}
	for _, age := range ages {
		s.remaining += max(s.takes-age, 0) / time.Duration(len(ages))
		if age > 2*s.takes+assumedStart {
			s.failed++
		}
	}
	return s
}
