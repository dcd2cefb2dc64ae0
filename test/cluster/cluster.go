// Package cluster runs scenarios on a real Kubernetes with KEDA: busyhold from
// its chart, brokers and workers as pods, and a record of what became of every
// job and pod. cluster.sh starts such a cluster, and sets the first three of:
//
//	CLUSTER_KUBECONFIG      the cluster; never taken from KUBECONFIG, which may be production
//	CLUSTER_WORKER_IMAGE    the image that install.sh builds, with the brokers and workers
//	CLUSTER_RELEASED_IMAGE  the image of busyhold's last release, with its tag
//	CLUSTER_IMAGE           busyhold's image, with its tag
//
// Everything goes through the API server. Scenarios may run side by side, and
// their package's TestMain must call testbed.Main.
package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/busyhold/busyhold/test/testbed"
)

// Patience is how long any one step may take. Only a failing scenario waits it out.
const Patience = 4 * time.Minute

type api struct {
	kubeconfig string
	config     *rest.Config
	core       *typedcore.CoreV1Client
	apps       *typedapps.AppsV1Client
}

var connect = testbed.Shared(func(tb testing.TB) *api {
	tb.Helper()
	path := setting(tb, "CLUSTER_KUBECONFIG")
	config, err := clientcmd.BuildConfigFromFlags("", path)
	must(tb, err)
	config.QPS = -1
	return &api{path, config, typedcore.NewForConfigOrDie(config), typedapps.NewForConfigOrDie(config)}
})

// Image returns the name of busyhold's image.
func Image(tb testing.TB) string {
	tb.Helper()
	return setting(tb, "CLUSTER_IMAGE")
}

func workerImage(tb testing.TB) string {
	tb.Helper()
	return setting(tb, "CLUSTER_WORKER_IMAGE")
}

func setting(tb testing.TB, name string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" {
		tb.Fatalf("%s is not set: run `make e2e`, or see docs/contributing.md", name)
	}
	return value
}

// run runs kubectl or helm. It does not end with the test, so that cleanups can use it.
func (a *api) run(stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience+time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+a.kubeconfig)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
