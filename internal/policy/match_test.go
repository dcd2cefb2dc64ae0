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

	pods, matched := []Pod{{Name: name()}, {Name: name()}}, 0
	for range 20_000 {
		switch p := &pods[random.IntN(len(pods))]; random.IntN(5) {
		case 0:
			p.Name = name()
		case 1:
			p.Hostname = pick("", name(), pods[0].Hostname)
		case 2:
			p.IPs = []string{name()}
		case 3:
			p.Terminating = !p.Terminating
		}
		workers := make([]*scalers.Worker, random.IntN(6))
		for i := range workers {
			workers[i] = &scalers.Worker{Host: text(), Address: text(), Label: text()}
		}
		index := newPodIndex(pods)
		offered := scalers.NewRoster(workers).Find(nil, index.names)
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
