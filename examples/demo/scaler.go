package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/busyhold/busyhold/proto/externalscaler"
)

// A scaler is a running `busyhold serve`, and the trigger that the demo asks it about.
type scaler struct {
	cmd     *exec.Cmd
	addr    string
	conn    *grpc.ClientConn
	trigger *externalscaler.ScaledObjectRef
}

func startScaler(ctx context.Context, binary, redisURL string) (*scaler, error) {
	s := &scaler{
		cmd: exec.CommandContext(ctx, binary, "serve", "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--log-format=json"),
		trigger: &externalscaler.ScaledObjectRef{Name: "worker", Namespace: "demo", ScalerMetadata: map[string]string{
			"source": "sidekiq", "url": redisURL, "jobsPerPod": strconv.Itoa(jobsPerPod),
		}},
	}
	// Even inside a pod, the demo has no business with Kubernetes.
	s.cmd.Env = []string{}
	log, err := s.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; `make demo` builds it first", err)
	}
	if s.addr, err = servingAddr(log); err == nil {
		s.conn, err = grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// servingAddr finds the gRPC address in busyhold's log, and discards the rest.
func servingAddr(log io.Reader) (string, error) {
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		var entry struct{ GRPC string }
		if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.GRPC != "" {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return entry.GRPC, nil
		}
	}
	return "", fmt.Errorf("busyhold did not start: %s", last)
}

// read makes the two calls of one of KEDA's polls.
func (s *scaler) read(ctx context.Context) (value float64, active bool, err error) {
	client := externalscaler.NewExternalScalerClient(s.conn)
	metrics, err := client.GetMetrics(ctx, &externalscaler.GetMetricsRequest{ScaledObjectRef: s.trigger, MetricName: "sidekiq-jobs"})
	if err != nil {
		return 0, false, err
	}
	answer, err := client.IsActive(ctx, s.trigger)
	return metrics.GetMetricValues()[0].GetMetricValueFloat(), answer.GetResult(), err
}

func (s *scaler) grpcurl() string {
	trigger, _ := json.Marshal(s.trigger) // strings cannot fail
	return fmt.Sprintf(`grpcurl -plaintext -emit-defaults -d '{"scaledObjectRef":%s}' %s externalscaler.ExternalScaler/GetMetrics`, trigger, s.addr)
}

func (s *scaler) stop() {
	if s.conn != nil {
		_ = s.conn.Close()
	}
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // it reports the kill
}
