package testbed

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	keda "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Metadata is the metadata of a trigger.
type Metadata map[string]string

// A Trigger asks busyhold what KEDA would, with KEDA's own client. Its fields
// may be changed before use.
type Trigger struct {
	Client keda.ExternalScalerClient
	Ref    *keda.ScaledObjectRef

	tb testing.TB
	// polling keeps [Trigger.Set] apart from the polls of [Trigger.Keep].
	polling sync.RWMutex
}

var scaledObjects atomic.Int64

// Trigger returns the trigger of a new ScaledObject in the namespace "default".
// Later metadata overrides earlier.
func (b *Busyhold) Trigger(tb testing.TB, metadata ...Metadata) *Trigger {
	merged := Metadata{"scalerAddress": b.GRPC}
	for _, m := range metadata {
		maps.Copy(merged, m)
	}
	name := fmt.Sprint("worker-", scaledObjects.Add(1))
	return &Trigger{
		Client: keda.NewExternalScalerClient(b.Conn),
		Ref:    &keda.ScaledObjectRef{Name: name, Namespace: "default", ScalerMetadata: merged},
		tb:     tb,
	}
}

// Set changes a key of the metadata between two polls.
func (t *Trigger) Set(key, value string) {
	t.polling.Lock()
	defer t.polling.Unlock()
	t.Ref.ScalerMetadata[key] = value
}

// A Reading is the outcome of one of KEDA's polls.
type Reading struct {
	Value  float64
	Active bool
	Err    error

	// halfFailed means that the value was served, and only IsActive failed.
	halfFailed bool
}

func (r Reading) String() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	return fmt.Sprintf("value %v, active %v", r.Value, r.Active)
}

// Read polls as KEDA does: GetMetrics, then IsActive.
func (t *Trigger) Read() Reading {
	t.polling.RLock()
	defer t.polling.RUnlock()
	ctx, cancel := context.WithTimeout(t.tb.Context(), Patience)
	defer cancel()
	name := t.Ref.GetScalerMetadata()["source"] + "-jobs"
	metrics, err := t.Client.GetMetrics(ctx, &keda.GetMetricsRequest{ScaledObjectRef: t.Ref, MetricName: name})
	if err != nil {
		return Reading{Err: err}
	}
	values := metrics.GetMetricValues()
	if len(values) != 1 {
		return Reading{Err: fmt.Errorf("GetMetrics returned %d values", len(values))}
	}
	active, err := t.Client.IsActive(ctx, t.Ref)
	return Reading{Value: values[0].GetMetricValueFloat(), Active: active.GetResult(), Err: err, halfFailed: err != nil}
}

// Await polls until the condition is met, for at most [Patience], and returns that reading.
func (t *Trigger) Await(want Condition) Reading {
	t.tb.Helper()
	return t.AwaitWithin(Patience, want)
}

// AwaitWithin is [Trigger.Await] with a limit that is part of the promise.
func (t *Trigger) AwaitWithin(limit time.Duration, want Condition) (last Reading) {
	t.tb.Helper()
	Eventually(t.tb, limit, want.Name, func() error {
		last = t.Read()
		return want.check(last)
	})
	return last
}

// Stays requires every poll in the period to meet the condition. With a period
// of 0, it polls once.
func (t *Trigger) Stays(period time.Duration, want Condition) {
	t.tb.Helper()
	Throughout(t.tb, period, want.Name, func() error { return want.check(t.Read()) })
}

// Keep polls in the background, and fails the test if a reading does not meet
// the condition before stop is called or the test ends.
func (t *Trigger) Keep(want Condition) (stop func()) {
	ctx, cancel := context.WithCancel(t.tb.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for start := time.Now(); ctx.Err() == nil; time.Sleep(pollEvery) {
			if err := want.check(t.Read()); err != nil && t.tb.Context().Err() == nil {
				t.tb.Errorf("wanted %s at every poll, but after %v: %v", want.Name, time.Since(start).Round(time.Millisecond), err)
				return
			}
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.tb.Cleanup(stop)
	return stop
}

// A Condition is something that a [Reading] may meet.
type Condition struct {
	Name string
	Met  func(Reading) bool
}

// Conditions without parameters.
var (
	Active = Condition{"active", func(r Reading) bool { return r.Err == nil && r.Active }}
	// Inactive may have any value, as it does below the activation threshold.
	Inactive = Condition{"inactive", func(r Reading) bool { return r.Err == nil && !r.Active }}
	// Idle is inactive with a value of 0.
	Idle = Condition{"inactive with value 0", func(r Reading) bool { return r == Reading{} }}
)

// Value is met by an active reading of exactly this value.
func Value(value float64) Condition {
	want := Reading{Value: value, Active: true}
	return Condition{want.String(), func(r Reading) bool { return r == want }}
}

// AtLeast is met by an active reading of this value or more.
func AtLeast(value float64) Condition {
	return Condition{fmt.Sprintf("active with value %v or more", value), func(r Reading) bool {
		return Active.Met(r) && r.Value >= value
	}}
}

// Fails is met by an error with this code whose message holds each of the words.
func Fails(code codes.Code, words ...string) Condition {
	return Condition{fmt.Sprintf("%v with %q", code, words), func(r Reading) bool {
		s := status.Convert(r.Err)
		for _, word := range words {
			if !strings.Contains(s.Message(), word) {
				return false
			}
		}
		return s.Code() == code
	}}
}

// Or is met by a reading that meets either condition.
func (c Condition) Or(other Condition) Condition {
	return Condition{c.Name + ", or " + other.Name, func(r Reading) bool { return c.Met(r) || other.Met(r) }}
}

func (c Condition) check(r Reading) error {
	if r.halfFailed && !c.Met(Reading{Value: r.Value, Active: true}) && !c.Met(Reading{Value: r.Value}) {
		return fmt.Errorf("got value %v, and then %w", r.Value, r.Err)
	}
	if c.Met(r) {
		return nil
	}
	return fmt.Errorf("got %v", r)
}
