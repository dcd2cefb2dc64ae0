package brokers

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/busyhold/busyhold/test/testbed"
)

func TestServiceIsHealthyWhileItsBrokerIsDown(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t)
	app.Redis.Kill()
	busyhold.Trigger(t, app.Metadata()).Stays(0, unavailable)

	for _, service := range []string{"", "externalscaler.ExternalScaler"} {
		got, err := health.NewHealthClient(busyhold.Conn).Check(t.Context(), &health.HealthCheckRequest{Service: service})
		if got.GetStatus() != health.HealthCheckResponse_SERVING {
			t.Errorf("health of %q: got %v, %v; want SERVING", service, got, err)
		}
	}
	busyhold.Page(t, "/healthz")
	busyhold.Page(t, "/readyz")
}

func TestBrokerThatHangsDelaysNoOther(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t)
	app.Push(testbed.JobOptions{})
	// Enough of them that waiting for each in turn would take minutes.
	hole := testbed.StartProxy(t, app.Redis.Addr)
	hole.BlackHole(true)
	const brokers = 40
	hung := make(chan testbed.Reading, brokers)
	for i := range brokers {
		trigger := busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"url": fmt.Sprintf("redis://%s/%d", hole.Addr, i)})
		go func() { hung <- trigger.Read() }()
	}
	awaitConnections(t, hole, "a read to hang", func(open, _ int) bool { return open > 0 })

	busyhold.Trigger(t, app.Metadata()).Stays(0, testbed.Value(1))
	if len(hung) == brokers {
		t.Error("the sound broker's answer came after all the others")
	}
	// KEDA sets no deadline, so these end by busyhold's own.
	for range brokers {
		if got := <-hung; !unavailable.Met(got) {
			t.Errorf("got %v, want Unavailable", got)
		}
	}
}

func TestTriggersOfOneBrokerShareTheDocumentedTenConnections(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t, "--poll-interval=100ms")
	proxy := testbed.StartProxy(t, app.Redis.Addr)
	for i := range 40 {
		queue := fmt.Sprint("queue-", i)
		app.Push(testbed.JobOptions{Queue: queue})
		busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"url": "redis://" + proxy.Addr, "queues": queue}).Stays(0, testbed.Value(1))
	}
	if open, _ := proxy.Connections(); open > 10 {
		t.Errorf("%d connections are open, want at most 10", open)
	}
}

func TestTriggerThatKEDAStopsAskingAboutIsDroppedWithItsConnections(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t, "--forget-after=2s")
	app.StartWorker(testbed.WorkerOptions{})
	proxy := testbed.StartProxy(t, app.Redis.Addr)
	// An open stream is a way of asking.
	stream := busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"queues": "mail"}).Stream()
	trigger := busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"url": "redis://" + proxy.Addr})
	trigger.Stays(0, testbed.Active)

	awaitConnections(t, proxy, "the connections to close", func(open, _ int) bool { return open == 0 })

	pushed := time.Now()
	app.Push(testbed.JobOptions{Queue: "mail"})
	stream.AwaitWake(pushed)
	trigger.Stays(0, testbed.Active)
}

func TestTriggerThatWouldNotFitInMemoryIsRefusedAndTheOthersAreServed(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t, "--memory-limit=64Mi")
	app.Push(testbed.JobOptions{})
	first := busyhold.Trigger(t, app.Metadata())
	first.Await(testbed.Value(1))

	var last testbed.Reading
	for i := 0; i < 500 && last.Err == nil; i++ {
		last = busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"queuePattern": fmt.Sprintf(`q%d\pL{900}`, i)}).Read()
	}
	if want := testbed.Fails(codes.ResourceExhausted, "raise busyhold's memory limit"); !want.Met(last) {
		t.Errorf("got %v, want %s", last, want.Name)
	}
	first.Stays(0, testbed.Value(1))
}

func TestDeadBrokerIsRetriedWithBackoff(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8, "requirepass hunter2")
	proxy := testbed.StartProxy(t, app.Redis.Addr)
	busyhold := testbed.StartBusyhold(t, "--poll-interval=100ms")

	busyhold.Trigger(t, app.Metadata(), testbed.Metadata{"url": "redis://" + proxy.Addr}).Stays(10*time.Second, unavailable)
	if _, attempts := proxy.Connections(); attempts > 25 {
		t.Errorf("%d attempts in the time of 100 polls, want at most 25", attempts)
	}
}

func TestWrongPasswordSaysSoAndNoSecretIsShown(t *testing.T) {
	t.Parallel()
	const right, wrong = "right-s3cret", "wrong-s3cret/%@"
	app, busyhold := testbed.NewSidekiq(t, 8, "requirepass "+right), testbed.StartBusyhold(t, "--log-level=debug")
	app.Redis.Do(t, "zadd", "retry", 0, `{"queue":"default","args":["argument-s3cret"]}`, 0, `{"args":"broken-s3cret`)
	at := func(password, addr string) string { return "redis://:" + password + "@" + addr }
	var shown []string

	// In this order, a wrong password must not ride on the right one's connection.
	for _, c := range []struct {
		metadata testbed.Metadata
		want     testbed.Condition
	}{
		{testbed.Metadata{"url": at(right, app.Redis.Addr)}, testbed.Value(1)},
		{testbed.Metadata{"passwordFromEnv": right + "\n"}, testbed.Value(1)},
		{nil, testbed.Fails(codes.Unavailable, "password")},
		{testbed.Metadata{"password": wrong}, testbed.Fails(codes.Unavailable, "wrong", "password")},
		{testbed.Metadata{"url": at(url.QueryEscape(wrong), app.Redis.Addr)}, testbed.Fails(codes.Unavailable, "wrong", "password")},
		{testbed.Metadata{"url": at(right, testbed.Loopback(testbed.FreePort(t)))}, testbed.Fails(codes.Unavailable, "refused")},
		{testbed.Metadata{"url": at(wrong, app.Redis.Addr)}, testbed.Fails(codes.InvalidArgument, "url")},
		{testbed.Metadata{"pasword": right}, testbed.Fails(codes.InvalidArgument, "pasword")},
	} {
		shown = append(shown, busyhold.Trigger(t, app.Metadata(), c.metadata).AwaitWithin(0, c.want).String())
	}
	shown = append(shown, busyhold.Page(t, "/status"), busyhold.Page(t, "/metrics"), busyhold.Output())

	for line := range strings.Lines(strings.Join(shown, "\n")) {
		if strings.Contains(line, "s3cret") {
			t.Errorf("a secret is shown in: %s", line)
		}
	}
}
