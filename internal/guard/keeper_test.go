package guard

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

var keepAwake = marks.Awake{}.Set(marks.AwakeOwner{})

func scaledObject(name, resourceVersion string) kube.Ref {
	return kube.RefOf(&metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: resourceVersion})
}

func TestEachVersionOfAScaledObjectIsPatchedOnce(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		k := g.NewKeeper()
		api.refuse(apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("KEDA wrote its status")))
		for _, version := range []string{"1", "1", "2", "2"} {
			k.Set(scaledObject("a", version), keepAwake)
			time.Sleep(time.Minute)
			api.refuse(nil)
		}
		if got := api.patched(); got != "a a" || !strings.Contains(api.bodies[1], `"resourceVersion":"2"`) || k.Err() != nil {
			t.Errorf("patched %q with %v: %v", got, api.bodies, k.Err())
		}
	})
}

func TestRefusedKeepAwakeIsReportedAndRetriedLessAndLessOften(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		k := g.NewKeeper()
		api.refuse(apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("no right")))
		for range 120 {
			k.Set(scaledObject("a", "1"), keepAwake)
			time.Sleep(time.Second / 2)
		}
		if tries := len(strings.Fields(api.patched())); !apierrors.IsForbidden(k.Err()) || tries != 8 {
			t.Errorf("after %d tries in a minute: %v", tries, k.Err())
		}
		api.refuse(nil)
		time.Sleep(lastKeeperRetry)
		if err := k.Err(); err != nil {
			t.Errorf("with the right back: %v", err)
		}
	})
}

func TestSweepClearsOnlyKeepAwakeThatHasNoOwner(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		awake := func(name string) metav1.ObjectMeta {
			o := metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: "1", Annotations: map[string]string{}}
			for key, value := range (marks.Awake{}).Set(marks.AwakeOwner{Owner: marks.Owner{ScaledObject: name}}) {
				o.Annotations[key] = *value
			}
			return o
		}
		users := awake("users")
		delete(users.Annotations, marks.AwakeKey)
		api.listed = []metav1.ObjectMeta{awake("live"), awake("released"), users}
		_, err := g.sweepScaledObjects(t.Context(), "shop", onlyOwner{ScaledObject: "live"})
		if got := api.patched(); err != nil || got != "released" {
			t.Errorf("patched %q: %v", got, err)
		}
	})
}

// guardOf returns a guard whose real clients, with their rate limits, talk to the handler.
func guardOf(t *testing.T, api http.HandlerFunc) *Guard {
	t.Helper()
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	// Each client may make a few calls, and then none for as long as a test runs.
	g, err := New(&rest.Config{Host: server.URL, QPS: 0.001, Burst: 3}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

func TestAThousandWakingWorkloadsDoNotDelayAPodsMarks(t *testing.T) {
	paths := make(chan string, 2000)
	g := guardOf(t, func(w http.ResponseWriter, r *http.Request) {
		paths <- r.URL.Path
		http.NotFound(w, r)
	})
	for i := range 1000 {
		g.NewKeeper().Set(scaledObject(fmt.Sprint(i), "1"), keepAwake)
	}
	for range 3 {
		<-paths
	}
	g.NewMarker().Set([]Change{change("busy", idle, policy.Marks{})})
	select {
	case path := <-paths:
		if !strings.HasSuffix(path, "/pods/busy") {
			t.Errorf("patched %s", path)
		}
	case <-time.After(time.Minute):
		t.Error("the pod was not patched")
	}
}

func TestUnmarkNeedsNoRightToScaledObjects(t *testing.T) {
	g := guardOf(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/scaledobjects") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPatch {
			fmt.Fprint(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}`)
			return
		}
		fmt.Fprint(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList",
			"items": [{"metadata": {"namespace": "shop", "name": "a", "annotations": {"busyhold/marks": "{}"}}}]}`)
	})
	restored, err := g.UnmarkAll(t.Context(), nil)
	if err != nil || restored.Pods != 1 || !apierrors.IsForbidden(restored.Unlisted) {
		t.Errorf("got %+v: %v", restored, err)
	}
}
