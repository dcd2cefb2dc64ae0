//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	keda "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/busyhold/busyhold/test/testbed"
)

const (
	kedaPoll, hpaPoll = 30 * time.Second, 15 * time.Second
	// peerPoll is the shortest pollingInterval that KEDA has.
	peerPoll = time.Second
	// wakesPerRun is how many sleeping workloads get a job while a cost is measured.
	wakesPerRun = 21
)

// A cost is what one run measured. Its counters are rates, and its times milliseconds.
type cost struct {
	counters
	memory, mapped, rpcMedian, rpcTail, wakeMedian float64
	// The calls that let pods go wait for the broker, and the others read memory.
	waitingShare, waitingMedian, otherTail float64
	// emptyTail is the machine's own part in the 99th percentile.
	emptyTail float64
	load      float64
}

// A site is a broker with a queue for each workload. The first workloads have four pods each.
type site struct {
	workloads int
	metadata  func(workload int) testbed.Metadata
	// push gives a sleeping workload a job. If nil, none is woken.
	push func(workload int)
	// read returns the broker's counters, and idle is their rate when nobody polls it.
	read func() counters
	idle counters
	// settle is how long busyhold needs to be sure of the workers.
	settle time.Duration
	// window, if set, is measured in place of the usual one.
	window time.Duration

	woken int // how many workloads, from the last one down, have had a job
}

const podsPerWorkload = 4

// awake is how many of so many workloads have pods, which makes one pod for ten workloads.
func awake(workloads int) int { return workloads / 10 / podsPerWorkload }

// An activity is what the pods of a workload do.
type activity int

const (
	coolingDown activity = iota // no job at all
	longJobs                    // half of the pods are busy
	steadyJobs                  // every pod is busy, and jobs keep coming
)

func activityOf(workload int) activity {
	return [...]activity{longJobs, longJobs, steadyJobs, steadyJobs, coolingDown}[workload%5]
}

func isBusy(workload, pod int) bool {
	return activityOf(workload) == steadyJobs || (activityOf(workload) == longJobs && pod%2 == 0)
}

// backlog is how many jobs wait behind full pods when maxWait is measured. One comes and one goes each second.
const backlog = 1000

func withMaxWait(plain func(int) testbed.Metadata) func(int) testbed.Metadata {
	return func(workload int) testbed.Metadata {
		metadata := plain(workload)
		metadata["maxWait"] = "2m"
		return metadata
	}
}

func queueName(workload int) string { return fmt.Sprintf("app%05d-default", workload) }

func workloadName(workload int) string { return fmt.Sprintf("app%05d", workload) }

func podName(workload, pod int) string {
	return fmt.Sprintf("%s-7d4b9c-%d", workloadName(workload), pod)
}

// alarms time how long a pushed job takes to be noticed.
type alarms struct {
	pushed sync.Map // workload -> time.Time
	timings
}

func (a *alarms) ring(workload int) {
	if at, ok := a.pushed.LoadAndDelete(workload); ok {
		a.add(time.Since(at.(time.Time)))
	}
}

// measure reads the counters over one window, in which it wakes some workloads.
func (s *site) measure(t *testing.T, a *alarms, read func() counters) cost {
	if s.push == nil {
		return cost{counters: perSecond(cmp.Or(s.window, *costWindow), read).above(s.idle)}
	}
	rates := make(chan counters, 1)
	go func() { rates <- perSecond(*costWindow, read) }()
	for range wakesPerRun {
		s.woken++
		workload := s.workloads - s.woken
		a.pushed.Store(workload, time.Now())
		s.push(workload)
		time.Sleep(*costWindow / (wakesPerRun + 2))
	}
	c := cost{counters: (<-rates).above(s.idle)}
	testbed.Eventually(t, 2*testbed.Patience, "the workloads to wake", func() error {
		if t.Failed() {
			t.FailNow() // nobody is listening any more
		}
		for workload := range a.pushed.Range {
			return fmt.Errorf("workload %d sleeps", workload)
		}
		return nil
	})
	c.wakeMedian = percentileMs(a.take(), 50)
	return c
}

// underBusyhold asks busyhold about every workload as KEDA would: with an open
// stream, a poll for the operator, and another for the HPA of those with pods.
func (s *site) underBusyhold(t *testing.T, flags ...string) cost {
	// The client's own collections would be timed as the server's delays.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	b := testbed.StartBusyhold(t, flags...)
	client, asking := keda.NewExternalScalerClient(b.Conn), newCrowd(t)
	defer func() {
		asking.stop()
		must(t, b.Stop())
	}()

	var waiting, others timings
	var wakes alarms
	refs := make([]*keda.ScaledObjectRef, s.workloads)
	poll := func(i int) error {
		start := time.Now()
		if _, err := client.GetMetrics(asking.ctx, &keda.GetMetricsRequest{ScaledObjectRef: refs[i]}); err != nil {
			return err
		}
		between := time.Now()
		active, err := client.IsActive(asking.ctx, refs[i])
		others.add(time.Since(between))
		if i < awake(s.workloads) && activityOf(i) == coolingDown {
			waiting.add(between.Sub(start))
		} else {
			others.add(between.Sub(start))
		}
		if err == nil && i < awake(s.workloads) && activityOf(i) != coolingDown && !active.GetResult() {
			return fmt.Errorf("busy workload %d is inactive", i)
		}
		return err
	}
	inBatches(t, s.workloads, func(i int) error {
		refs[i] = &keda.ScaledObjectRef{Namespace: "default", Name: workloadName(i), ScalerMetadata: s.metadata(i)}
		stream, err := client.StreamIsActive(asking.ctx, refs[i])
		if err != nil {
			return err
		}
		asking.running.Go(func() {
			for {
				if _, err := stream.Recv(); err != nil {
					asking.check(t, err)
					return
				}
				wakes.ring(i)
			}
		})
		// A first answer may take longer than busyhold waits, and KEDA asks again.
		for start := time.Now(); ; time.Sleep(time.Second) {
			if err := poll(i); status.Code(err) != codes.Unavailable || time.Since(start) > testbed.Patience {
				return err
			}
		}
	})
	for i := range s.workloads {
		// The stride spreads the workloads with pods among the others.
		asking.every(kedaPoll, i*41%s.workloads, s.workloads, func() { asking.check(t, poll(i)) })
	}
	withPods := max(1, awake(s.workloads))
	for i := range withPods {
		asking.every(hpaPoll, i, withPods, func() { asking.check(t, poll(i)) })
	}

	var empty timings
	if awake(s.workloads) > 0 {
		defer timeEmptyCalls(t, &empty)()
	}

	time.Sleep(s.settle)
	waiting.take()
	others.take()
	empty.take()
	c := s.measure(t, &wakes, func() counters {
		c := s.read()
		c.scalerCPU = cpuSeconds(t, b.Process)
		return c
	})
	if slow, fast := waiting.take(), others.take(); len(slow) > 0 {
		all := slices.Sorted(slices.Values(slices.Concat(slow, fast)))
		c.rpcMedian, c.rpcTail = percentileMs(all, 50), percentileMs(all, 99)
		c.waitingShare, c.waitingMedian, c.otherTail = float64(len(slow))/float64(len(all)), percentileMs(slow, 50), percentileMs(fast, 99)
		c.emptyTail = percentileMs(empty.take(), 99)
	}
	c.memory, c.mapped = peakMiB(t, b.Process), statusMiB(t, b.Process, "RssFile:")
	c.load = testbed.LoadAverage(t)
	return c
}

// underKEDA polls each workload's queue once a second, or as often as the broker answers.
func (s *site) underKEDA(t *testing.T, scaler func(workload int) peerScaler) cost {
	polling := newCrowd(t)
	defer polling.stop()
	var wakes alarms
	for i := range s.workloads {
		length := scaler(i)
		polling.every(peerPoll, i, s.workloads, func() {
			n, err := length(polling.ctx)
			polling.check(t, err)
			if n > 0 {
				wakes.ring(i)
			}
		})
	}
	time.Sleep(2 * peerPoll)
	return s.measure(t, &wakes, s.read)
}
