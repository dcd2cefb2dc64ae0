package sidekiq

import (
	"strconv"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/scalers"
)

func TestMisspeltQueuesAreNoSilentZero(t *testing.T) {
	for _, typed := range []string{"mailers", "MAILERS", "Mailers:2", "Mailers=2", ":Mailers", "Mailers|default"} {
		r := newRig(t)
		r.push("Mailers", 1)
		snapshots, err := r.source.Read(t.Context(), []scalers.Query{queues(typed), queues(typed, "default"), queues(typed, "Mailers")})
		r.must(err)
		const want = `but has "Mailers"`
		if snap := snapshots[0]; snap.Err != nil || !strings.Contains(snap.Suspect, want) {
			t.Errorf("%s alone gave %+v", typed, snap)
		}
		if snap := snapshots[1]; snap.Err != nil || !strings.Contains(snap.Suspect, want) {
			t.Errorf("%s beside another queue gave %+v", typed, snap)
		}
		if snap := snapshots[2]; snap.Err != nil || snap.Suspect != "" {
			t.Errorf("%s beside the right name gave %+v", typed, snap)
		}
	}
}

func TestAWeightIsNoPartOfANameThatSidekiqLacks(t *testing.T) {
	r := newRig(t)
	r.push("critical", 1)
	r.push("default", 2)
	r.push("shard", 4)
	r.push("shard:1", 8)
	r.expect(queues("critical:2", "default=1"), counts{waiting: 3})
	r.expect(queues("critical:3", "critical"), counts{waiting: 1})
	r.expect(queues("shard:1"), counts{waiting: 8})
}

func TestANameThatAWorkerHasServedHasNoWeight(t *testing.T) {
	r, q := newRig(t), queues("shard:1")
	r.push("shard", 1)
	r.expect(q, counts{waiting: 1})
	worker := r.start("pod", "shard:1")
	r.settle(q, worker)
	r.expect(q, counts{})

	_, err := r.redis.SRem("processes", worker)
	r.must(err)
	r.redis.Del(worker)
	for range 10 {
		r.now = r.now.Add(checkSpellingEvery)
		r.expect(q, counts{})
	}
}

func TestAQueueThatOnlyLooksMisspeltIsCountedFromItsFirstJob(t *testing.T) {
	r, q := newRig(t), queues("shard:1")
	r.push("shard", 1)
	_, err := r.source.Read(t.Context(), []scalers.Query{q})
	r.must(err)
	r.push("shard:1", 2)
	r.expect(q, counts{waiting: 3}) // the reading that learns of it still has both
	r.expect(q, counts{waiting: 2})
	r.take("shard:1", 2)
	if snap := r.read(q); snap.Suspect != "" {
		t.Errorf("still suspect: %s", snap.Suspect)
	}
}

func TestANameThatWasServedFromTheStartHasNoWeightOnceItsWorkersStop(t *testing.T) {
	r, q := newRig(t), queues("shard:1")
	r.push("shard", 1)
	worker := r.start("pod", "shard:1")
	r.settle(q, worker)
	r.leave(worker)
	for range 10 {
		r.now = r.now.Add(checkSpellingEvery)
		r.expect(q, counts{})
	}
}

func TestAWeightIsFoundFromTheWorkersIfThereAreTooManyQueuesToList(t *testing.T) {
	r := newRig(t)
	r.push("critical", 3)
	r.start("pod", "critical")
	for i := range 5000 {
		_, err := r.redis.SAdd("queues", strconv.Itoa(i)+strings.Repeat("x", 1000))
		r.must(err)
	}
	if snap := r.read(queues("critical:2")); snap.Suspect == "" || len(snap.Queues) != 2 || snap.Queues[0].Waiting != 3 {
		t.Errorf("got %+v", snap)
	}
}

func TestAYearIsNoWeight(t *testing.T) {
	r := newRig(t)
	r.push("reports", 1)
	r.expect(queues("reports:2024"), counts{})
}
