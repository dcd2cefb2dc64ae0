package engine

import (
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/busyhold/busyhold/internal/guard"
	"github.com/busyhold/busyhold/internal/kube"
	"github.com/busyhold/busyhold/internal/policy"
)

type refusing struct{}

func (refusing) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("refused") }

func TestOneBrokersOutageLeavesTheMarksToTheOtherTriggers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := guard.New(&rest.Config{Transport: refusing{}}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		healthy := &tracked{decision: policy.Decision{Pods: []policy.Verdict{{Want: policy.Marks{Pin: true}}}}}
		failing := &tracked{slot: 1, err: errUnread}
		w := &workload{marker: g.NewMarker(), triggers: []*tracked{healthy, failing}}
		view := kube.View{Object: &kube.ScaledObject{}, Pods: []*kube.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}}}}

		w.mark(healthy, view)
		synctest.Wait()
		if w.mark(failing, view); w.marker.Err() == nil {
			t.Error("the failing trigger made the workload forget that its pods cannot be patched")
		}
		healthy.err = errUnread
		if w.mark(failing, view); w.marker.Err() != nil {
			t.Error("changes are still wanted, although no trigger has a reading")
		}
	})
}
