package server

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/busyhold/busyhold/internal/panics"
	"github.com/busyhold/busyhold/internal/status/metrics"
)

// interceptors count each call, and end it as Unavailable if its handler panics.
type interceptors struct {
	meters  *metrics.Metrics
	catcher *panics.Catcher
}

func (i *interceptors) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	start := time.Now()
	if fault := i.catcher.Catch(func() { response, err = handle(ctx, request) }); fault != nil {
		err = rpcError(fault)
	}
	i.meters.TimeCall(info.FullMethod, time.Since(start))
	i.meters.CountCall(info.FullMethod, err)
	return response, err
}

func (i *interceptors) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	if fault := i.catcher.Catch(func() { err = handle(server, stream) }); fault != nil {
		err = rpcError(fault)
	}
	i.meters.CountCall(info.FullMethod, err)
	return err
}
