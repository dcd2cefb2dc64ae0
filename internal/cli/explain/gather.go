// Package explain tells a person why a workload has the replicas that it has.
package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
)

// Facts are all that explain shows. Their report has at least one trigger.
type Facts struct {
	Report status.Report
	// Objects are the ScaledObjects and ScaledJobs, if the user may read them.
	Objects []remote.Object
	// Warnings say why the report may be incomplete.
	Warnings []string
}

// A FetchFunc gathers the facts afresh.
type FetchFunc func(context.Context) (Facts, error)

// FromServer asks one busyhold directly.
func FromServer(server *remote.Server, f remote.Filter) FetchFunc {
	return func(ctx context.Context) (Facts, error) {
		report, err := server.Report(ctx, f)
		if err != nil || len(report.Triggers) > 0 {
			return Facts{Report: report}, err
		}
		advice := "It forgets a trigger after --forget-after, and of several replicas KEDA asks only one."
		if all, err := server.Report(ctx, remote.Filter{}); err == nil && len(all.Triggers) > 0 {
			var names []string
			for triggers := range all.Workloads() {
				names = append(names, status.WorkloadName(triggers[0].Namespace, triggers[0].Name))
			}
			advice = "It knows " + prose.Some(names) + "."
		}
		return Facts{}, fmt.Errorf("KEDA has not asked this busyhold about %s. %s", subject(f), advice)
	}
}

// A Cluster is the part of [remote.Cluster] that explain uses.
type Cluster interface {
	Objects(context.Context, remote.Filter) ([]remote.Object, error)
	Reports(ctx context.Context, scalerAddress string, f remote.Filter) ([]status.Report, error)
}

// FromCluster asks the replicas that the ScaledObjects name or, for a user who
// may not read those, every busyhold in the cluster.
func FromCluster(cluster Cluster, f remote.Filter) FetchFunc {
	return func(ctx context.Context) (Facts, error) {
		objects, err := cluster.Objects(ctx, f)
		addresses := remote.Addresses(objects)
		switch {
		case errors.Is(err, manifest.ErrForbidden):
			addresses = []string{""}
		case err != nil:
			return Facts{}, err
		case len(addresses) == 0:
			return Facts{}, noBusyholdTrigger(ctx, cluster, f, objects)
		}

		var reports []status.Report
		var failures []error
		facts := Facts{Objects: objects}
		for _, address := range addresses {
			more, err := cluster.Reports(ctx, address, f)
			reports = append(reports, more...)
			if err != nil {
				failures = append(failures, err)
				facts.Warnings = append(facts.Warnings, strings.Split(err.Error(), "\n")...)
			}
		}
		if len(reports) == 0 {
			return Facts{}, errors.Join(failures...)
		}
		if facts.Report = remote.Merge(reports); len(facts.Report.Triggers) == 0 {
			return Facts{}, errors.Join(append(failures, neverAsked(f, objects))...)
		}
		for _, o := range objects {
			known := slices.ContainsFunc(facts.Report.Triggers, func(t status.Trigger) bool { return t.Name == o.Name })
			if len(o.Addresses) > 0 && !known {
				facts.Warnings = append(facts.Warnings, neverAsked(remote.Filter{Namespace: f.Namespace, Name: o.Name}, objects).Error())
			}
		}
		return facts, nil
	}
}

// noBusyholdTrigger says why nothing that the filter matches leads to a busyhold.
func noBusyholdTrigger(ctx context.Context, cluster Cluster, f remote.Filter, found []remote.Object) error {
	switch {
	case f.Name == "":
		return fmt.Errorf("nothing in namespace %s has a busyhold trigger; choose another with -n", f.Namespace)
	case len(found) > 0:
		return fmt.Errorf("%s has no busyhold trigger, only %s; busyhold doctor -n %s %s shows how to move one over",
			subject(f), prose.Some(found[0].OtherTriggers), f.Namespace, f.Name)
	}
	advice := "NAME is that of the ScaledObject, not of its Deployment; choose another namespace with -n"
	others, _ := cluster.Objects(ctx, remote.Filter{Namespace: f.Namespace}) // only for the hint
	var names []string
	for _, o := range others {
		if len(o.Addresses) > 0 {
			names = append(names, o.Name)
		}
	}
	if len(names) > 0 {
		advice = "busyhold scales " + prose.Some(names) + " there"
	}
	return fmt.Errorf("namespace %s has no ScaledObject or ScaledJob called %s; %s", f.Namespace, f.Name, advice)
}

func neverAsked(f remote.Filter, objects []remote.Object) error {
	advice := "Check the name, and that KEDA's operator runs and can reach the trigger's scalerAddress (its log says why not)."
	if o, ok := find(objects, f.Name); ok {
		advice = fmt.Sprintf("Check that KEDA's operator runs and can reach %s (its log says why not): the address, TLS and NetworkPolicies.", o.Addresses[0])
		switch {
		case o.Paused:
			advice = pausedMessage
		case o.NotReady != "":
			advice = notReadyMessage(o) + " " + advice
		}
	}
	return fmt.Errorf("KEDA has not asked busyhold about %s lately. %s", subject(f), advice)
}

func find(objects []remote.Object, name string) (remote.Object, bool) {
	i := slices.IndexFunc(objects, func(o remote.Object) bool { return o.Name == name && len(o.Addresses) > 0 })
	if i < 0 {
		return remote.Object{}, false
	}
	return objects[i], true
}

func subject(f remote.Filter) string {
	switch {
	case f.Name != "":
		return status.WorkloadName(f.Namespace, f.Name)
	case f.Namespace != "":
		return "anything in namespace " + f.Namespace
	}
	return "anything"
}
