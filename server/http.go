package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/busyhold/busyhold/internal/engine"
	"github.com/busyhold/busyhold/internal/status"
)

// routes serves readiness without looking at any broker: one broker's outage
// must not take the scaler away from the others.
func routes(e *engine.Engine, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	ok := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", ok)
	mux.Handle("GET /metrics", oneAtATime(metrics.ServeHTTP))
	mux.Handle("GET /status", oneAtATime(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(e.Report(filterOf(r))) // it fails only if the caller has gone
	}))
	mux.Handle("GET /history", oneAtATime(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = status.WriteHistories(w, time.Now(), e.Histories(filterOf(r)))
	}))
	return mux
}

func filterOf(r *http.Request) engine.Filter {
	query := r.URL.Query()
	return engine.Filter{Namespace: query.Get("namespace"), Name: query.Get("name"), Detail: true}
}

// oneAtATime makes requests take turns. A page about every trigger takes more
// memory than the triggers do, and the budget has room for one of each.
func oneAtATime(serve http.HandlerFunc) http.HandlerFunc {
	turn := semaphore.NewWeighted(1)
	return func(w http.ResponseWriter, r *http.Request) {
		if turn.Acquire(r.Context(), 1) == nil {
			defer turn.Release(1)
			serve(w, r)
		}
	}
}
