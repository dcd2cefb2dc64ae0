package server

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/busyhold/busyhold/internal/engine"
)

// routes serves readiness without looking at any broker: one broker's outage
// must not take the scaler away from the others.
func routes(e *engine.Engine, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	ok := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", ok)
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		report := e.Report(engine.Filter{Namespace: query.Get("namespace"), Name: query.Get("name"), Detail: true})
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report) // it fails only if the caller has gone
	})
	return mux
}
