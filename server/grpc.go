package server

import (
	"context"
	"errors"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/busyhold/busyhold/internal/engine"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/internal/trigger/config"
	pb "github.com/busyhold/busyhold/proto/externalscaler"
	"github.com/busyhold/busyhold/scalers"
)

// scaler is the gRPC service. It has no StreamMetricSpec, because a trigger's target never changes.
type scaler struct {
	pb.UnimplementedExternalScalerServer
	engine   *engine.Engine
	stopping <-chan struct{} // ends the streams
}

// IsActive is what KEDA calls right after GetMetrics.
func (s *scaler) IsActive(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.IsActiveResponse, error) {
	r := request(ref)
	r.FollowsUp = true
	answer, err := s.engine.Ask(ctx, r)
	if err != nil {
		return nil, rpcError(err)
	}
	return &pb.IsActiveResponse{Result: answer.Active}, nil
}

// GetMetricSpec reads only source and jobsPerPod. If it fails, KEDA builds no
// HPA and hides the error, so faults in other keys are left to the other calls.
func (s *scaler) GetMetricSpec(_ context.Context, ref *pb.ScaledObjectRef) (*pb.GetMetricSpecResponse, error) {
	source, jobsPerPod, err := trigger.ParseTarget(ref.GetScalerMetadata())
	if err != nil {
		return nil, rpcError(err)
	}
	return &pb.GetMetricSpecResponse{MetricSpecs: []*pb.MetricSpec{{
		MetricName: metricName(source), TargetSize: roundUp(jobsPerPod), TargetSizeFloat: jobsPerPod,
	}}}, nil
}

// GetMetrics ignores the name asked for: there is one metric, and KEDA's
// versions disagree on how to spell it.
func (s *scaler) GetMetrics(ctx context.Context, req *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	answer, err := s.engine.Ask(ctx, request(req.GetScaledObjectRef()))
	if err != nil {
		return nil, rpcError(err)
	}
	return &pb.GetMetricsResponse{MetricValues: []*pb.MetricValue{{
		MetricName: metricName(answer.Source), MetricValue: roundUp(answer.Value), MetricValueFloat: answer.Value,
	}}}, nil
}

// StreamIsActive never sends false: older versions of KEDA would scale to zero on it even
// with another trigger active. It ends without an error on shutdown, so that KEDA reconnects at once.
func (s *scaler) StreamIsActive(ref *pb.ScaledObjectRef, stream pb.ExternalScaler_StreamIsActiveServer) error {
	push := func() error { return stream.Send(&pb.IsActiveResponse{Result: true}) }
	if err := s.engine.Stream(stream.Context(), s.stopping, request(ref), push); err != nil {
		return rpcError(err)
	}
	return nil
}

func request(ref *pb.ScaledObjectRef) engine.Request {
	return engine.Request{Namespace: ref.GetNamespace(), Name: ref.GetName(), Metadata: ref.GetScalerMetadata()}
}

func metricName(source trigger.SystemName) string { return string(source) + "-jobs" }

// roundUp fills the protocol's integer fields, which KEDA reads only if the floats are 0.
func roundUp(f float64) int64 {
	const roundingError = 1e-9
	return int64(math.Ceil(f - roundingError))
}

// rpcError gives an error its gRPC code, which is Unavailable unless the cause is known.
func rpcError(err error) error {
	_, invalid := errors.AsType[*trigger.Error](err)
	code := codes.Unavailable
	switch {
	case errors.Is(err, config.ErrForbidden):
		code = codes.PermissionDenied
	case invalid, errors.Is(err, scalers.ErrUnsuitable):
		code = codes.InvalidArgument
	case errors.Is(err, kube.ErrNoAccess):
		code = codes.FailedPrecondition
	case errors.Is(err, engine.ErrLimit):
		code = codes.ResourceExhausted
	}
	return status.Error(code, err.Error())
}
