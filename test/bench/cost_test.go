//go:build bench

package bench

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	keda "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/busyhold/busyhold/test/testbed"
)

var (
	costWorkloads = flag.Int("cost.workloads", 1000, "how many workloads there are, with a trigger each")
	costAwake     = flag.Int("cost.awake", 25, "how many of them have pods")
	// The default is a whole number of KEDA's polls, Sidekiq's heartbeats and RabbitMQ's statistics.
	costWindow = flag.Duration("cost.window", 30*time.Second, "how long each cost is measured for")
)

// What is claimed for 1,000 triggers.
const targetMiB, targetCPU, targetShareOfTrips = 128, 0.2, 0.1

const (
	kedaPoll, hpaPoll = 30 * time.Second, 15 * time.Second
	// peerPoll is the shortest pollingInterval that KEDA has.
	peerPoll, peerWindow = time.Second, 5 * time.Second
	// wakesPerRun is how many sleeping workloads get a job while a cost is measured.
	wakesPerRun     = 21
	podsPerWorkload = 4
	// backlog is how many jobs wait behind full pods.
	backlog = 1000
)

// A site is a broker with a queue for each workload, and the workers of those that are awake.
type site struct {
	// metadata is what the workloads' triggers have in common.
	metadata testbed.Metadata
	// push gives a workload a job.
	push func(workload int)
	// trips counts the round trips to the broker, the workers' own included.
	trips func() float64
	// peer is KEDA's own trigger for a workload.
	peer func(workload int) peerScaler
	// settle is how long busyhold needs to be sure of the workers.
	settle time.Duration
}

// Nothing but the API server runs, so pods exist only as objects, and nothing changes unless busyhold changes it.
func TestCostOfTriggers(t *testing.T) {
	if *costWorkloads < *costAwake+wakesPerRun {
		t.Fatalf("at least %d of the workloads have to be asleep", wakesPerRun)
	}
	report, api := newCostReport(t, "cost"), startAPIServer(t)
	for _, source := range []struct {
		name  string
		start func(*testing.T) *site
	}{
		{"sidekiq", newSidekiqSite}, {"rabbitmq", newRabbitSite},
		{"celery-on-redis", newCeleryOnRedisSite}, {"celery-on-rabbitmq", newCeleryOnRabbitSite},
	} {
		t.Run(source.name, func(t *testing.T) {
			s := source.start(t)
			must(t, api.addNamespace(source.name))
			inBatches(t, *costWorkloads, func(i int) error { return api.addWorkload(source.name, i, s.metadataOf(i)) })
			workersAlone := perSecond(2*time.Second, s.trips)
			ours := s.underBusyhold(t, api, source.name)
			peer := s.underKEDA(t) - workersAlone

			scenario := fmt.Sprintf("%s: %d triggers, %d awake", source.name, *costWorkloads, *costAwake)
			report.compare(scenario, "peak memory (MiB)", ours.memory, "the target", targetMiB)
			report.compare(scenario, "CPU (% of a core)", 100*ours.cpu, "the target", 100*targetCPU)
			report.compare(scenario, "round trips a second", ours.trips-workersAlone, "KEDA", peer)
			report.compare(scenario, "their share of KEDA's", (ours.trips-workersAlone)/peer, "the target", targetShareOfTrips)
			report.add(scenario, "push to wake, median (ms)", ours.wakeMs)
			report.add(scenario, "writes to Kubernetes while measured", float64(ours.writes))
		})
	}
}

func (s *site) metadataOf(workload int) testbed.Metadata {
	metadata := testbed.Metadata{"scalerAddress": "busyhold.keda:9090", "queues": queueName(workload), "maxWait": "2m"}
	maps.Copy(metadata, s.metadata)
	return metadata
}

func isAwake(workload int) bool { return workload < *costAwake }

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

func queueName(workload int) string { return fmt.Sprintf("app%05d-default", workload) }

func workloadName(workload int) string { return fmt.Sprintf("app%05d", workload) }

func podName(workload, pod int) string {
	return fmt.Sprintf("%s-7d4b9c-%d", workloadName(workload), pod)
}

// alarms time how long a pushed job takes to be noticed.
type alarms struct {
	mu     sync.Mutex
	pushed map[int]time.Time // by workload
	took   []time.Duration
}

func (a *alarms) set(workload int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pushed[workload] = time.Now()
}

func (a *alarms) ring(workload int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at, ok := a.pushed[workload]; ok {
		a.took = append(a.took, time.Since(at))
		delete(a.pushed, workload)
	}
}

// median waits for every alarm to ring.
func (a *alarms) median(t *testing.T) time.Duration {
	testbed.Eventually(t, testbed.Patience, "the workloads to wake", func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if len(a.pushed) > 0 {
			return fmt.Errorf("%d sleep", len(a.pushed))
		}
		return nil
	})
	return slices.Sorted(slices.Values(a.took))[len(a.took)/2]
}

// A cost is what one run measured. cpu and trips are rates.
type cost struct {
	memory, cpu, trips, wakeMs float64
	writes                     int
}

func (s *site) underBusyhold(t *testing.T, api *apiServer, namespace string) cost {
	limit := fmt.Sprintf("--memory-limit=%dMi", targetMiB*((*costWorkloads+999)/1000))
	b := testbed.StartBusyhold(t, limit, "--kubeconfig", api.kubeconfig, "--namespaces", namespace)
	asking, wakes := newCrowd(t), &alarms{pushed: map[int]time.Time{}}
	defer func() {
		asking.stop()
		must(t, b.Stop())
	}()
	s.askAsKEDA(t, asking, keda.NewExternalScalerClient(b.Conn), namespace, wakes)
	time.Sleep(s.settle)

	start, cpu, trips, writes := time.Now(), cpuSeconds(t, b.Process), s.trips(), api.writes(t)
	b.Page(t, "/metrics")
	for i := range wakesPerRun {
		workload := *costWorkloads - 1 - i
		wakes.set(workload)
		s.push(workload)
		time.Sleep(*costWindow / wakesPerRun)
	}
	took := time.Since(start).Seconds()
	c := cost{cpu: (cpuSeconds(t, b.Process) - cpu) / took, trips: (s.trips() - trips) / took, writes: api.writes(t) - writes}
	c.wakeMs, c.memory = 1000*wakes.median(t).Seconds(), peakMiB(t, b.Process)
	return c
}

// askAsKEDA keeps a stream open for each workload, and polls for the operator, and for the HPA of those with pods.
func (s *site) askAsKEDA(t *testing.T, asking *crowd, client keda.ExternalScalerClient, namespace string, wakes *alarms) {
	refs := make([]*keda.ScaledObjectRef, *costWorkloads)
	poll := func(i int) error {
		if _, err := client.GetMetrics(asking.ctx, &keda.GetMetricsRequest{ScaledObjectRef: refs[i]}); err != nil {
			return err
		}
		active, err := client.IsActive(asking.ctx, refs[i])
		if err == nil && isAwake(i) && activityOf(i) != coolingDown && !active.GetResult() {
			return fmt.Errorf("busy workload %d is inactive", i)
		}
		return err
	}
	inBatches(t, len(refs), func(i int) error {
		refs[i] = &keda.ScaledObjectRef{Namespace: namespace, Name: workloadName(i), ScalerMetadata: s.metadataOf(i)}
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
	for i := range refs {
		// The stride spreads the workloads with pods among the others.
		asking.every(kedaPoll, i*41%len(refs), len(refs), func() { asking.check(t, poll(i)) })
	}
	for i := range *costAwake {
		asking.every(hpaPoll, i, *costAwake, func() { asking.check(t, poll(i)) })
	}
}

// underKEDA returns the round trips a second while each queue is polled once a second, or as often as the broker answers.
func (s *site) underKEDA(t *testing.T) float64 {
	polling := newCrowd(t)
	defer polling.stop()
	for i := range *costWorkloads {
		length := s.peer(i)
		polling.every(peerPoll, i, *costWorkloads, func() {
			_, err := length(polling.ctx)
			polling.check(t, err)
		})
	}
	time.Sleep(2 * peerPoll)
	return perSecond(peerWindow, s.trips)
}
