package cluster

import (
	"fmt"
	"strings"
)

// signal sends a signal to the process that has the given name, from a container of
// its pod. The pod must share its process namespace, since PID 1 ignores SIGSTOP.
func (n *Namespace) signal(pod, container, process, signal string) {
	n.tb.Helper()
	const script = `for p in /proc/[0-9]*; do read name <$p/comm && [ "$name" = "$1" ] && kill -s "$2" ${p#/proc/} && exit; done; exit 1`
	n.Kubectl("exec", pod, "--container", container, "--", "sh", "-c", script, "sh", process, signal)
}

// Hang stops Redis where it is: connections are still accepted, and nothing is answered.
func (r *Redis) Hang() {
	r.ns.tb.Helper()
	r.ns.signal("redis-0", "redis", "redis-server", "STOP")
}

// Resume ends a [Redis.Hang].
func (r *Redis) Resume() {
	r.ns.tb.Helper()
	r.ns.signal("redis-0", "redis", "redis-server", "CONT")
}

// AllowHanging replaces the release's pods with ones that [Release.Hang] can stop,
// and that no liveness probe restarts.
func (r *Release) AllowHanging() {
	r.tb.Helper()
	r.Kubectl("patch", "deployment/"+ReleaseName, "--patch", fmt.Sprintf(`{"spec": {"template": {"spec": {
		"shareProcessNamespace": true, "terminationGracePeriodSeconds": 1,
		"containers": [
			{"name": "busyhold", "livenessProbe": null},
			{"name": "shell", "image": %q, "command": ["sleep", "infinity"],
			 "securityContext": {"runAsUser": 65532, "runAsGroup": 65532, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}}}`,
		workerImage(r.tb)))
	r.AwaitRollout()
}

// Hang stops every replica where it is. Calling reset kills them, which breaks
// their connections, and the kubelet starts them again.
func (r *Release) Hang() (reset func()) {
	r.tb.Helper()
	pods, err := r.readyPods()
	must(r.tb, err)
	signalAll := func(signal string) {
		for _, pod := range pods {
			r.signal(pod, "shell", "busyhold", signal)
		}
	}
	signalAll("STOP")
	return func() { signalAll("KILL") }
}

// Restart replaces every replica at once, so that only the checkpoints are left.
func (r *Release) Restart() {
	r.tb.Helper()
	pods, err := r.readyPods()
	must(r.tb, err)
	r.Kubectl(append([]string{"delete", "pod"}, pods...)...)
	r.Await("a replica other than "+strings.Join(pods, " and "), func() error {
		_, err := r.readyPods()
		return err
	})
}
