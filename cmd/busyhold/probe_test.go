package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

func TestProbeSucceedsOnlyOnceTheServerIsReady(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" || calls.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	if err := probe(t.Context(), server.URL+"/readyz", time.Millisecond); err != nil || calls.Load() != 3 {
		t.Errorf("got %v after %d calls, want success after 3", err, calls.Load())
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := probe(ctx, server.URL+"/never", time.Millisecond); err == nil {
		t.Error("a server that is never ready passed")
	}
}
