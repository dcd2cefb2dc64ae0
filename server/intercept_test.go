package server

import (
	"context"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/busyhold/busyhold/internal/panics"
	report "github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/metrics"
	pb "github.com/busyhold/busyhold/proto/externalscaler"
)

func TestHandlerThatPanicsEndsOnlyItsOwnCall(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return listener
	}
	o := Options{GRPC: listen(), HTTP: listen(), Log: slog.New(slog.DiscardHandler)}
	stopped := make(chan error)
	// With no engine, every call that needs one panics.
	go func() { stopped <- Serve(t.Context(), nil, o) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	conn, err := grpc.NewClient(o.GRPC.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client, ref := pb.NewExternalScalerClient(conn), &pb.ScaledObjectRef{ScalerMetadata: map[string]string{"source": "sidekiq"}}

	_, callErr := client.IsActive(t.Context(), ref)
	stream, streamErr := client.StreamIsActive(t.Context(), ref)
	if streamErr == nil {
		_, streamErr = stream.Recv()
	}
	for _, err := range []error{callErr, streamErr} {
		if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "a bug in busyhold") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := client.GetMetricSpec(t.Context(), ref); err != nil {
		t.Errorf("the next call failed: %v", err)
	}
}

func TestCallsAndStreamsAreCountedEvenIfTheyPanic(t *testing.T) {
	meters := metrics.New("test", func() report.Report { return report.Report{} })
	intercept := &interceptors{meters, panics.NewCatcher(slog.New(slog.DiscardHandler))}
	_, _ = intercept.unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/s/IsActive"},
		func(context.Context, any) (any, error) { return &pb.IsActiveResponse{}, nil })
	_ = intercept.stream(nil, nil, &grpc.StreamServerInfo{FullMethod: "/s/StreamIsActive"},
		func(any, grpc.ServerStream) error { panic("broken") })

	page := httptest.NewRecorder()
	meters.Handler(log.Default()).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, series := range []string{
		`busyhold_rpcs_total{code="OK",method="IsActive"} 1`,
		`busyhold_rpcs_total{code="Unavailable",method="StreamIsActive"} 1`,
		`busyhold_rpc_duration_seconds_count{method="IsActive"} 1`,
	} {
		if !strings.Contains(page.Body.String(), series) {
			t.Errorf("the metrics lack %s", series)
		}
	}
}
