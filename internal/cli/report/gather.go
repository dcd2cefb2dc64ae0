// Package report sums up what workloads cost and what became of their jobs,
// from the histories that busyhold's replicas keep.
package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/explain"
	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/status"
)

// Facts are what a report is made from. Some replica has a history.
type Facts struct {
	Replicas []status.Histories
	// Warnings say why they may be incomplete.
	Warnings []string
}

// FromServer asks one busyhold directly.
func FromServer(ctx context.Context, server *remote.Server, f remote.Filter) (Facts, error) {
	histories, err := server.Histories(ctx, f)
	switch {
	case err != nil:
		return Facts{}, err
	case len(histories.Workloads) == 0:
		return Facts{}, whyNoHistory(ctx, explain.FromServer(server, f))
	}
	return Facts{Replicas: []status.Histories{histories}}, nil
}

// A Cluster is the part of [remote.Cluster] that report uses.
type Cluster interface {
	explain.Cluster
	Histories(ctx context.Context, scalerAddress string, f remote.Filter) ([]status.Histories, error)
}

// FromCluster asks the replicas that the ScaledObjects name. If none does, as
// after a trial has been removed, it asks every busyhold in the cluster.
func FromCluster(ctx context.Context, cluster Cluster, f remote.Filter) (Facts, error) {
	objects, err := cluster.Objects(ctx, f)
	if err != nil && !errors.Is(err, manifest.ErrForbidden) {
		return Facts{}, err
	}
	addresses := remote.Addresses(objects)
	isNamed := len(addresses) > 0
	if !isNamed {
		addresses = []string{""}
	}

	var facts Facts
	var failures error
	for _, address := range addresses {
		replicas, err := cluster.Histories(ctx, address, f)
		facts.Replicas, failures = append(facts.Replicas, replicas...), errors.Join(failures, err)
	}
	switch {
	case facts.has(""):
	case failures != nil && isNamed:
		return Facts{}, failures
	default:
		return Facts{}, whyNoHistory(ctx, explain.FromCluster(cluster, f))
	}

	if failures != nil {
		for line := range strings.SplitSeq(failures.Error(), "\n") {
			facts.Warnings = append(facts.Warnings, "Part of the history may be missing: "+line)
		}
	}
	for _, o := range objects {
		if len(o.Addresses) > 0 && !facts.has(o.Name) {
			facts.Warnings = append(facts.Warnings, fmt.Sprintf("%s has no history; busyhold explain -n %s %[1]s says why", o.Name, f.Namespace))
		}
	}
	return facts, nil
}

// has reports whether there is a history of that name, or of any if it is empty.
func (f Facts) has(name string) bool {
	return slices.ContainsFunc(f.Replicas, func(r status.Histories) bool {
		return slices.ContainsFunc(r.Workloads, func(h status.History) bool { return cmp.Or(name, h.Name) == h.Name })
	})
}

// whyNoHistory gives explain's diagnosis, since the causes are the same.
func whyNoHistory(ctx context.Context, fetch explain.FetchFunc) error {
	facts, err := fetch(ctx)
	if err != nil {
		return err
	}
	return fmt.Errorf("there is no history yet: %s", facts.Report.Triggers[0].Summary)
}
