package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/status"
)

const parallelReplicas = 8

// A Cluster reaches busyhold with the user's own rights.
type Cluster struct {
	objects   dynamic.Interface
	transport http.RoundTripper
	server    *url.URL
}

// NewCluster does not connect yet.
func NewCluster(config *rest.Config) (*Cluster, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("reading the API server's address: %w", err)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	return &Cluster{objects: objects, transport: transport, server: server}, nil
}

// Namespace returns the objects of a namespace.
func (c *Cluster) Namespace(name string) *manifest.Cluster {
	return manifest.NewCluster(c.objects, name)
}

// Reports returns a report from each replica behind a trigger's scalerAddress,
// or from every busyhold in the cluster if that is empty. If some cannot be
// reached, it returns the others' along with the error.
func (c *Cluster) Reports(ctx context.Context, scalerAddress string, f Filter) ([]status.Report, error) {
	return askReplicas(ctx, c, scalerAddress, func(r replica) (status.Report, error) {
		report, err := askReplica(ctx, c, r, statusPage, f)
		for i := range report.Triggers {
			report.Triggers[i].Replica = r.String()
		}
		return report, err
	})
}

// Histories returns what each of the same replicas remembers.
func (c *Cluster) Histories(ctx context.Context, scalerAddress string, f Filter) ([]status.Histories, error) {
	return askReplicas(ctx, c, scalerAddress, func(r replica) (status.Histories, error) { return askReplica(ctx, c, r, historyPage, f) })
}

func askReplicas[T any](ctx context.Context, c *Cluster, scalerAddress string, ask func(replica) (T, error)) ([]T, error) {
	replicas, err := c.replicas(ctx, scalerAddress)
	if err != nil {
		return nil, err
	}
	replies, errs := make([]T, len(replicas)), make([]error, len(replicas))
	var group errgroup.Group
	group.SetLimit(parallelReplicas)
	for i, r := range replicas {
		group.Go(func() error {
			replies[i], errs[i] = ask(r)
			return nil
		})
	}
	_ = group.Wait() // each replica's error is in errs

	var answered []T
	for i, reply := range replies {
		if errs[i] == nil {
			answered = append(answered, reply)
		}
	}
	errs = slices.CompactFunc(errs, func(a, b error) bool { return a != nil && b != nil && a.Error() == b.Error() })
	return answered, errors.Join(errs...)
}

func askReplica[T any](ctx context.Context, c *Cluster, r replica, p page[T], f Filter) (reply T, err error) {
	if r.phase != "" && r.phase != corev1.PodRunning {
		return reply, fmt.Errorf("replica %s is %s; see kubectl -n %s describe pod %s", r, r.phase, r.namespace, r.name)
	}
	proxy := c.server.JoinPath("api/v1/namespaces", r.namespace, "pods", r.name+":"+strconv.Itoa(r.port), "proxy")
	reply, err = p.fetch(ctx, c.transport, *proxy, f)
	switch {
	case apierrors.IsForbidden(err):
		return reply, fmt.Errorf("you may not reach busyhold's pods; you need get on pods/proxy in namespace %s", r.namespace)
	case err != nil:
		return reply, fmt.Errorf("replica %s: %w; check that it runs, and that no NetworkPolicy or firewall keeps the API server from its port %d",
			r, err, r.port)
	}
	return reply, nil
}
