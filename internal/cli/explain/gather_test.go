package explain

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/status"
)

type stubCluster struct {
	objects               []remote.Object
	reports               []status.Report
	objectsErr, reportErr error
	asked                 []string
}

func (c *stubCluster) Objects(_ context.Context, f remote.Filter) ([]remote.Object, error) {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o remote.Object) bool { return f.Name != "" && o.Name != f.Name }), c.objectsErr
}

func (c *stubCluster) Reports(_ context.Context, address string, _ remote.Filter) ([]status.Report, error) {
	c.asked = append(c.asked, address)
	return c.reports, c.reportErr
}

var worker = remote.Filter{Namespace: "billing", Name: "worker"}

func TestNothingToExplainComesWithTheLikelyCause(t *testing.T) {
	with := func(edit func(*remote.Object)) []remote.Object {
		o := scaledObject()
		edit(&o)
		return []remote.Object{o}
	}
	ours, empty := []remote.Object{scaledObject()}, []status.Report{{Now: now}}
	for want, c := range map[string]stubCluster{
		"not of its Deployment":             {},
		"busyhold scales mailer there":      {objects: with(func(o *remote.Object) { o.Name = "mailer" })},
		"no busyhold trigger, only redis":   {objects: with(func(o *remote.Object) { o.Addresses, o.OtherTriggers = nil, []string{"redis"} })},
		"can reach busyhold.keda:9090":      {objects: ours, reports: empty},
		"KEDA is paused":                    {objects: with(func(o *remote.Object) { o.Paused = true }), reports: empty},
		"KEDA says: no such Deployment.":    {objects: with(func(o *remote.Object) { o.NotReady = "no such Deployment" }), reports: empty},
		"replica 2 is down\nKEDA has not":   {objects: ours, reports: empty, reportErr: errors.New("replica 2 is down")},
		"you need get on pods/proxy":        {objects: ours, reportErr: errors.New("you need get on pods/proxy")},
		"the API server refused to connect": {objectsErr: errors.New("the API server refused to connect")},
	} {
		if _, err := FromCluster(&c, worker)(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUserWhoMayNotReadTheScaledObjectStillGetsAnAnswer(t *testing.T) {
	c := stubCluster{objectsErr: manifest.ErrForbidden, reports: []status.Report{factsOf(scalingIn()).Report}}
	facts, err := FromCluster(&c, worker)(t.Context())
	if err != nil || !slices.Equal(c.asked, []string{""}) {
		t.Fatalf("asked %q: %v", c.asked, err)
	}
	if got := text(t, facts, Screen{}); !strings.Contains(got, "5 now, 3 wanted\n") {
		t.Error(got)
	}
}

func TestNamespaceIsExplainedWithWarningsForWhatIsMissing(t *testing.T) {
	mailer := scaledObject()
	mailer.Name = "mailer"
	c := stubCluster{
		objects: []remote.Object{mailer, scaledObject(), {Name: "web"}},
		reports: []status.Report{factsOf(scalingIn()).Report}, reportErr: errors.New("replica 2 is down"),
	}
	facts, err := FromCluster(&c, remote.Filter{Namespace: "billing"})(t.Context())
	if err != nil || len(c.asked) != 1 || len(facts.Report.Triggers) != 1 {
		t.Fatalf("asked %q, and got %+v: %v", c.asked, facts, err)
	}
	if w := facts.Warnings; len(w) != 2 || w[0] != "replica 2 is down" || !strings.Contains(w[1], "about billing/mailer") {
		t.Errorf("%q", w)
	}
}

func TestServerThatDoesNotKnowTheNameListsThoseThatItDoes(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report := status.Report{Now: now}
		if r.FormValue("name") == "" {
			report.Triggers = []status.Trigger{scalingIn()}
		}
		_ = json.NewEncoder(w).Encode(report)
	}))
	defer web.Close()
	server, err := remote.NewServer(web.URL)
	if err != nil {
		t.Fatal(err)
	}
	const want = "KEDA has not asked this busyhold about wroker. It knows billing/worker."
	if _, err := FromServer(server, remote.Filter{Name: "wroker"})(t.Context()); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestNameIsTakenAsPeoplePasteIt(t *testing.T) {
	for _, args := range [][2]string{
		{"billing", " worker\n"}, {"", "billing/worker"}, {"billing", "billing/worker"},
		{"billing", "so/worker"}, {"billing", "scaledobject.keda.sh/worker"}, {"billing", "ScaledJobs/worker"},
	} {
		if got, err := ParseName(args[0], args[1]); got != worker || err != nil {
			t.Errorf("%q: %+v, %v", args, got, err)
		}
	}
	for _, name := range []string{"deployment/worker", "/worker", "billing/", "a/b/c"} {
		if got, err := ParseName("billing", name); err == nil {
			t.Errorf("%q: %+v", name, got)
		}
	}
}
