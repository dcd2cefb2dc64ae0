//go:build e2e

package e2e

import (
	"testing"

	"github.com/busyhold/busyhold/test/cluster"
)

func TestNamedConnectionScalesAWorkloadWithAMountedPassword(t *testing.T) {
	t.Parallel()
	ns, release := cluster.NewNamespace(t), cluster.NewRelease(t)
	w := ns.Deploy(cluster.Spec{Worker: cluster.Sidekiq})
	ns.Kubectl("exec", "redis-0", "--", "redis-cli", "ACL", "SETUSER", "busyhold", "on", ">opensesame", "~*", "+@all")
	release.Kubectl("create", "secret", "generic", "shop-redis", "--from-literal=password=opensesame")
	release.Install("--values", example(t, "named-connection", "values.yaml"), "--set", "replicaCount=1",
		"--set", "config.connections.shop-redis.url=redis://redis."+ns.Name+":6379",
		"--set", "config.connections.shop-redis.namespaces={"+ns.Name+"}")

	w.Autoscale(cluster.Scaling{Release: release, Metadata: cluster.Metadata{"connection": "shop-redis", "urlFromEnv": ""}})
	finishAndSleep(t, w, occupy(w, 1)...)
}
