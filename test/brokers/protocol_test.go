package brokers

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	keda "github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/busyhold/busyhold/test/testbed"
)

// Our descriptor comes from the binary, because one program cannot link both
// generated packages: they register the same names.
func TestContractIsWireIdenticalToKEDAs(t *testing.T) {
	t.Parallel()
	stream, err := reflection.NewServerReflectionClient(testbed.StartBusyhold(t).Conn).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	err = stream.Send(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: keda.ExternalScaler_ServiceDesc.ServiceName},
	})
	if err != nil {
		t.Fatal(err)
	}
	response, err := stream.Recv()
	files := response.GetFileDescriptorResponse().GetFileDescriptorProto()
	if len(files) != 1 {
		t.Fatalf("got %v, %v; want one file", response, err)
	}
	ours := new(descriptorpb.FileDescriptorProto)
	if err := proto.Unmarshal(files[0], ours); err != nil {
		t.Fatal(err)
	}

	theirs := protodesc.ToFileDescriptorProto(keda.File_externalscaler_proto)
	// The file's path and its Go package never reach the wire.
	if diff := cmp.Diff(theirs, ours, protocmp.Transform(), protocmp.IgnoreFields(ours, "name", "options")); diff != "" {
		t.Errorf("(-KEDA +busyhold)\n%s", diff)
	}
}

func TestGrpcurlNeedsNoProtoFile(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t)
	app.Push(testbed.JobOptions{})

	request := `{"name":"worker","namespace":"default","scalerMetadata":{"source":"sidekiq","url":"` + app.Redis.URL() + `"}}`
	output, err := exec.CommandContext(t.Context(), testbed.Tool(t, "grpcurl", "bin", "grpcurl"),
		"-plaintext", "-d", request, busyhold.GRPC, "externalscaler.ExternalScaler/IsActive").CombinedOutput()
	if err != nil || !strings.Contains(string(output), `"result": true`) {
		t.Errorf("grpcurl: %v\n%s", err, output)
	}
}

// KEDA hides the errors of GetMetricSpec, and starts no fallback after one.
func TestMetricSpecDependsOnNeitherTheBrokerNorTheOtherKeys(t *testing.T) {
	t.Parallel()
	busyhold := testbed.StartBusyhold(t)
	nowhere := testbed.Loopback(testbed.FreePort(t))

	for name, c := range map[string]struct {
		metadata testbed.Metadata
		want     *keda.MetricSpec
	}{
		"Sidekiq's default": {
			testbed.Metadata{"source": "sidekiq", "url": "redis://" + nowhere},
			&keda.MetricSpec{MetricName: "sidekiq-jobs", TargetSize: 5, TargetSizeFloat: 5},
		},
		"RabbitMQ's default": {
			testbed.Metadata{"source": "rabbitmq", "url": "http://" + nowhere, "queues": "orders"},
			&keda.MetricSpec{MetricName: "rabbitmq-jobs", TargetSize: 1, TargetSizeFloat: 1},
		},
		"a fraction is not 0 to an old KEDA": {
			testbed.Metadata{"source": "sidekiq", "url": "redis://" + nowhere, "jobsPerPod": "0.5"},
			&keda.MetricSpec{MetricName: "sidekiq-jobs", TargetSize: 1, TargetSizeFloat: 0.5},
		},
		"KEDA's key, with others wrong or missing": {
			testbed.Metadata{"source": "sidekiq", "listLength": "7", "lookahead": "soon"},
			&keda.MetricSpec{MetricName: "sidekiq-jobs", TargetSize: 7, TargetSizeFloat: 7},
		},
	} {
		t.Run(name, func(t *testing.T) {
			trigger := busyhold.Trigger(t, c.metadata)
			got, err := trigger.Client.GetMetricSpec(t.Context(), trigger.Ref)
			if diff := cmp.Diff([]*keda.MetricSpec{c.want}, got.GetMetricSpecs(), protocmp.Transform()); diff != "" {
				t.Errorf("error %v; (-want +got)\n%s", err, diff)
			}
		})
	}
}

func TestMetricsFillBothFieldsHoweverKEDASpellsTheName(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	app.Push(testbed.JobOptions{})
	// KEDA passes on the keys that are about its own link to us.
	trigger := testbed.StartBusyhold(t).Trigger(t, app.Metadata(), testbed.Metadata{"enableTLS": "false", "unsafeSsl": "false"})

	for _, name := range []string{"sidekiq-jobs", "s0-sidekiq-jobs"} {
		got, err := trigger.Client.GetMetrics(t.Context(), &keda.GetMetricsRequest{ScaledObjectRef: trigger.Ref, MetricName: name})
		values := got.GetMetricValues()
		if len(values) != 1 || values[0].GetMetricValue() != 1 || values[0].GetMetricValueFloat() != 1 {
			t.Errorf("%s: got %v, %v; want 1 in both fields", name, got, err)
		}
	}
}

func TestBadTriggerIsRefusedByEveryCallWithTheKeyAtFault(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t)

	for _, c := range []struct {
		key, value string
		want       testbed.Condition
	}{
		{"source", "resque", testbed.Fails(codes.InvalidArgument, "source", "sidekiq")},
		{"url", "postgres://127.0.0.1", testbed.Fails(codes.InvalidArgument, "url")},
		{"jobsPerPod", "0", testbed.Fails(codes.InvalidArgument, "jobsPerPod")},
		{"activationJobs", "-1", testbed.Fails(codes.InvalidArgument, "activationJobs")},
		{"lookahead", "soon", testbed.Fails(codes.InvalidArgument, "lookahead")},
		{"queuePattern", "(", testbed.Fails(codes.InvalidArgument, "queuePattern")},
		{"jobPerPod", "1", testbed.Fails(codes.InvalidArgument, "jobPerPod", "jobsPerPod")},
		{"scaleIn", "idle-first", testbed.Fails(codes.InvalidArgument, "scaleIn", "has been removed", "auto")},
	} {
		t.Run(c.key, func(t *testing.T) {
			trigger := busyhold.Trigger(t, app.Metadata(), testbed.Metadata{c.key: c.value})
			trigger.Stays(0, c.want)
			_, err := trigger.Client.IsActive(t.Context(), trigger.Ref)
			for call, err := range map[string]error{"IsActive": err, "StreamIsActive": trigger.Stream().AwaitEnd()} {
				if !c.want.Met(testbed.Reading{Err: err}) {
					t.Errorf("%s: got %v, want %s", call, err, c.want.Name)
				}
			}
		})
	}
}

func TestEmptyRequestIsRefused(t *testing.T) {
	t.Parallel()
	client := keda.NewExternalScalerClient(testbed.StartBusyhold(t).Conn)
	if _, err := client.GetMetrics(t.Context(), &keda.GetMetricsRequest{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("GetMetrics: got %v, want InvalidArgument", err)
	}
	if _, err := client.GetMetricSpec(t.Context(), &keda.ScaledObjectRef{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("GetMetricSpec: got %v, want InvalidArgument", err)
	}
}

// On any other error, KEDA would keep reopening the stream.
func TestStreamMetricSpecIsUnimplemented(t *testing.T) {
	t.Parallel()
	trigger := testbed.StartBusyhold(t).Trigger(t, testbed.Metadata{"source": "sidekiq"})
	stream, err := trigger.Client.StreamMetricSpec(t.Context(), trigger.Ref)
	if err == nil {
		_, err = stream.Recv()
	}
	if status.Code(err) != codes.Unimplemented {
		t.Errorf("got %v, want Unimplemented", err)
	}
}

// KEDA ignores a `true` that comes before the ScaledObject has its metric names.
func TestStreamSaysAgainThatWorkIsWaiting(t *testing.T) {
	t.Parallel()
	app := testbed.NewSidekiq(t, 8)
	app.Push(testbed.JobOptions{})
	stream := testbed.StartBusyhold(t).Trigger(t, app.Metadata()).Stream()
	stream.AwaitWake(time.Time{})
	stream.AwaitWake(time.Now())
}

// KEDA's wait before reconnecting grows to a minute, and only a clean end resets it.
func TestGracefulStopEndsStreamsCleanly(t *testing.T) {
	t.Parallel()
	app, busyhold := testbed.NewSidekiq(t, 8), testbed.StartBusyhold(t)
	app.Push(testbed.JobOptions{})
	stream := busyhold.Trigger(t, app.Metadata()).Stream()
	stream.AwaitWake(time.Time{})

	if err := busyhold.Stop(); err != nil {
		t.Errorf("busyhold: %v", err)
	}
	if err := stream.AwaitEnd(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v, want a clean end", err)
	}
}
