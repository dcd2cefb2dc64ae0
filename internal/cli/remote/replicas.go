package remote

import (
	"context"
	"fmt"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	ourLabel    = "app.kubernetes.io/name=busyhold"
	portName    = "http"
	defaultPort = 8080
	// kedaNamespace is where KEDA usually runs, and so resolves a host with no dot.
	kedaNamespace = "keda"
)

type replica struct {
	namespace, name string
	port            int
	phase           corev1.PodPhase
}

func (r replica) String() string { return r.namespace + "/" + r.name }

// replicas finds busyhold's pods by the selector of the Service that the address
// names. Failing that it looks for our label, first in that Service's namespace,
// since listing pods in all namespaces takes more rights.
func (c *Cluster) replicas(ctx context.Context, scalerAddress string) ([]replica, error) {
	var denied error
	if namespace, name, ok := serviceOf(scalerAddress); ok {
		selector, err := c.selector(ctx, namespace, name)
		if err != nil {
			return nil, err
		}
		if selector != "" {
			found, err := c.pods(ctx, namespace, selector)
			if err == nil && len(found) == 0 {
				err = fmt.Errorf("the Service %s/%s has no pods; see kubectl -n %[1]s get deployments", namespace, name)
			}
			return found, err
		}
		var found []replica
		if found, denied = c.pods(ctx, namespace, ourLabel); len(found) > 0 {
			return found, nil
		}
	}
	found, err := c.pods(ctx, metav1.NamespaceAll, ourLabel)
	switch {
	case len(found) > 0:
		return found, nil
	case denied != nil:
		return nil, denied
	case err != nil:
		return nil, err
	case scalerAddress == "":
		return nil, fmt.Errorf("no pod is labelled %s; check that busyhold is installed in this cluster", ourLabel)
	}
	return nil, fmt.Errorf("scalerAddress %q names no Service with pods, and no pod is labelled %s; check that busyhold is installed in this cluster",
		scalerAddress, ourLabel)
}

// serviceOf reads a gRPC target such as dns:///busyhold.keda.svc.cluster.local:9090.
func serviceOf(scalerAddress string) (namespace, name string, ok bool) {
	host := strings.ToLower(strings.TrimSpace(scalerAddress[strings.LastIndex(scalerAddress, "/")+1:]))
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	parts := strings.Split(strings.TrimSuffix(host, "."), ".")
	if len(parts) == 1 {
		parts = append(parts, kedaNamespace)
	}
	name, namespace = parts[0], parts[1]
	inCluster := len(parts) == 2 || parts[2] == "svc"
	validNames := len(validation.IsDNS1123Label(name))+len(validation.IsDNS1123Label(namespace)) == 0
	return namespace, name, inCluster && validNames
}

// selector is empty if the Service is missing, may not be read, or selects nothing.
func (c *Cluster) selector(ctx context.Context, namespace, name string) (string, error) {
	service, err := c.objects.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("reading the Service %s/%s: %w", namespace, name, err)
	}
	selector, _, err := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return labels.Set(selector).String(), err
}

func (c *Cluster) pods(ctx context.Context, namespace, selector string) ([]replica, error) {
	list, err := c.objects.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	switch {
	case apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll:
		return nil, fmt.Errorf("you may not look for busyhold's pods; you need list on pods in all namespaces, "+
			"or a ScaledObject whose scalerAddress has the form SERVICE.NAMESPACE:PORT: %w", err)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not look for busyhold's pods; you need list on pods and get on pods/proxy in namespace %s", namespace)
	case err != nil:
		return nil, fmt.Errorf("looking for busyhold's pods: %w", err)
	}
	var found []replica
	for _, item := range list.Items {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pod); err != nil {
			return nil, fmt.Errorf("reading the pod %s: %w", item.GetName(), err)
		}
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if ended || pod.DeletionTimestamp != nil {
			continue // it has been replaced, so it deserves no warning
		}
		found = append(found, replica{namespace: pod.Namespace, name: pod.Name, port: httpPort(&pod), phase: pod.Status.Phase})
	}
	return found, nil
}

// httpPort gives a number, since the pod proxy does not take a port's name.
func httpPort(pod *corev1.Pod) int {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == portName {
				return int(port.ContainerPort)
			}
		}
	}
	return defaultPort
}
