package sidekiq

import (
	"fmt"
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// The figures include the embedded Redis's own work.
func BenchmarkTriggersWhoseProcessesAllServeEveryQueue(b *testing.B) {
	const triggers, processes, threads = 500, 200, 5
	r := newRig(b)
	var names, workers []string
	var all []scalers.Query
	for i := range triggers {
		names = append(names, fmt.Sprint("queue-", i))
		all = append(all, queues(names[i]))
	}
	beat := func(i int) { r.beat(workers[i], names[i:i+threads]...) }
	for i := range processes {
		workers = append(workers, r.start(fmt.Sprint("pod-", i), names...))
		beat(i)
	}
	polls := 0
	poll := func() {
		// Each process beats once in twenty polls.
		for i := polls % 20; i < processes; i += 20 {
			beat(i)
		}
		polls++
		r.now = r.now.Add(500 * time.Millisecond)
		readings, err := r.source.Read(b.Context(), all)
		r.must(err)
		for _, reading := range readings {
			if reading.Err != nil {
				b.Fatal(reading.Err)
			}
		}
	}
	poll()
	b.ReportAllocs()
	for b.Loop() {
		poll()
	}
}
