package policy

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/scalers"
)

// A worker that the roster's index missed would have its jobs go uncounted.
func TestRosterOffersEveryWorkerThatIsOnAPod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := func() string { return pick("w", "w1", "10", "W") + pick("", "-1", "-10", ".1", "-w-1", ":1", "é") }
	text := func() string {
		return strings.Join([]string{pick("", "", name()), pick("", name()), pick("", "", name())}, pick("", "", ".", "@", " ", "é", "×"))
	}

	var roster scalers.Roster
	var index podIndex
	matched := 0
	for range 2000 {
		pods := make([]Pod, random.IntN(3))
		for i := range pods {
			pods[i] = Pod{Name: name(), Hostname: pick("", name()), IPs: []string{name()}, Terminating: random.IntN(4) == 0}
		}
		workers := make([]*scalers.Worker, random.IntN(6))
		for i := range workers {
			workers[i] = &scalers.Worker{Host: text(), Address: text(), Label: text()}
		}
		roster, index = roster.With(workers), index.of(pods)

		offered := roster.Mentioning(index.names)
		for _, w := range workers {
			if !index.find(w).isPod() {
				continue
			}
			matched++
			if !slices.Contains(offered, w) {
				t.Fatalf("worker %+v is on one of %+v, and was not offered", *w, pods)
			}
		}
	}
	if matched < 200 {
		t.Errorf("only %d workers were on a pod, which proves little", matched)
	}
}
