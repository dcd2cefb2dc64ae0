package server

import (
	"context"

	"google.golang.org/grpc"

	"github.com/busyhold/busyhold/internal/panics"
)

// recovery has the interceptors that end a call as Unavailable if its handler panics.
type recovery struct{ catcher *panics.Catcher }

func (r recovery) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	if fault := r.catcher.Catch(func() { response, err = handle(ctx, request) }); fault != nil {
		return nil, rpcError(fault)
	}
	return response, err
}

func (r recovery) stream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	if fault := r.catcher.Catch(func() { err = handle(server, stream) }); fault != nil {
		return rpcError(fault)
	}
	return err
}
