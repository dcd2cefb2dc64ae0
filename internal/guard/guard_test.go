package guard

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/kube/marks"
	"github.com/busyhold/busyhold/internal/policy"
)

var idle = policy.Marks{Cost: -200}

// A stubAPI lists fixed objects, and records each patch.
type stubAPI struct {
	mu      sync.Mutex
	listed  []metav1.ObjectMeta
	refusal error
	names   []string
	bodies  []string
}

func (s *stubAPI) react(action clienttesting.Action) (bool, runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if patch, ok := action.(clienttesting.PatchAction); ok {
		s.names, s.bodies = append(s.names, patch.GetName()), append(s.bodies, string(patch.GetPatch()))
		return true, &metav1.PartialObjectMetadata{}, s.refusal
	}
	list := &metav1.List{}
	for _, pod := range s.listed {
		list.Items = append(list.Items, runtime.RawExtension{Object: &metav1.PartialObjectMetadata{ObjectMeta: pod}})
	}
	return true, list, nil
}

func (s *stubAPI) refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
}

func (s *stubAPI) patched() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.names, " ")
}

func withGuard(t *testing.T, test func(*testing.T, *Guard, *stubAPI)) {
	synctest.Test(t, func(t *testing.T) {
		g, err := New(&rest.Config{}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		api, client := &stubAPI{}, fake.NewSimpleMetadataClient(fake.NewTestScheme())
		client.PrependReactor("*", "*", api.react)
		g.pods = client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
		g.scaledObjects = client.Resource(keda.GroupVersion.WithResource("scaledobjects"))
		test(t, g, api)
	})
}

func markedPod(name string, owner marks.Owner, has policy.Marks) metav1.ObjectMeta {
	pod := metav1.ObjectMeta{
		Namespace: "shop", Name: name, ResourceVersion: "42", Annotations: map[string]string{},
		OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}},
	}
	for key, value := range (marks.Annotations{}).Changes(owner, has) {
		pod.Annotations[key] = *value
	}
	return pod
}

func change(name string, has, want policy.Marks) Change {
	pod := markedPod(name, marks.Owner{}, has)
	return Change{Pod: &kube.Pod{Ref: kube.RefOf(&pod), Marks: marks.Of(pod.Annotations)}, Want: want}
}

func TestBusyPodIsUnmarkedFirstAndOnlyAsItWasRead(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		g.NewMarker().Set([]Change{change("idle", policy.Marks{}, idle), change("busy", idle, policy.Marks{})})
		if got := api.patched(); got != "busy idle" {
			t.Fatalf("patched %q", got)
		}
		want := `{"metadata":{"resourceVersion":"42","annotations":{"busyhold/marks":null,"` + marks.DeletionCost + `":null}}}`
		if diff := cmp.Diff(want, api.bodies[0]); diff != "" {
			t.Error(diff)
		}
	})
}

func TestPodIsWrittenAtMostOnceARound(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		m := g.NewMarker()
		for range 29 {
			m.Set([]Change{change("a", policy.Marks{}, idle)})
			time.Sleep(roundEvery / 10)
		}
		m.Set(nil)
		time.Sleep(time.Minute)
		if got := api.patched(); got != "a a a" {
			t.Errorf("in under three rounds, patched %q", got)
		}
	})
}

func TestRefusalIsReportedUntilAPatchWorksAndAConflictIsNot(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		m, pods := g.NewMarker(), schema.GroupResource{Resource: "pods"}
		for _, refusal := range []error{
			apierrors.NewConflict(pods, "a", errors.New("changed")),
			apierrors.NewForbidden(pods, "a", errors.New("revoked")),
			nil,
		} {
			api.refuse(refusal)
			m.Set([]Change{change("a", policy.Marks{}, idle)})
			time.Sleep(2 * retryAfter)
			if got := m.Err(); (got != nil) != apierrors.IsForbidden(refusal) {
				t.Errorf("after %v: %v", refusal, got)
			}
		}
	})
}

// onlyOwner is the one ScaledObject that has a use for its annotations.
type onlyOwner marks.Owner

func (o onlyOwner) InUse(_ string, owner marks.Owner) (bool, error) {
	return owner == marks.Owner(o), nil
}

func (o onlyOwner) AwakeInUse(namespace, _ string, owner marks.AwakeOwner) (bool, error) {
	return o.InUse(namespace, owner.Owner)
}

func TestSweepRestoresOnlyPodsThatNoTriggerLooksAfter(t *testing.T) {
	withGuard(t, func(t *testing.T, g *Guard, api *stubAPI) {
		live, deleted := marks.Owner{ScaledObject: "live"}, marks.Owner{ScaledObject: "deleted"}
		orphan := markedPod("orphan", live, policy.Marks{Pin: true})
		orphan.OwnerReferences = nil
		api.listed = []metav1.ObjectMeta{
			markedPod("plain", deleted, policy.Marks{}), markedPod("kept", live, idle), markedPod("released", deleted, idle), orphan,
		}
		_, err := g.sweepPods(t.Context(), "shop", onlyOwner(live))
		if got := api.patched(); err != nil || got != "released orphan" {
			t.Errorf("patched %q: %v", got, err)
		}
	})
}
