package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/busyhold/busyhold/test/testbed"
)

const monitored = `
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true}`

type ServiceMonitor struct {
	metav1.PartialObjectMetadata
	Spec struct {
		Selector  metav1.LabelSelector
		Endpoints []struct{ Port string }
	}
}

type PrometheusRule struct {
	metav1.PartialObjectMetadata
	Spec json.RawMessage
}

func promtool(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testbed.Tool(t, "promtool", "bin/promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("promtool %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestMonitoringNeedsNoOperatorUnlessAskedFor(t *testing.T) {
	t.Parallel()
	for _, m := range render(t, "") {
		if strings.HasPrefix(m.APIVersion, "monitoring.coreos.com") || m.Labels["grafana_dashboard"] != "" {
			t.Errorf("the default values render %s %s", m.Kind, m.Name)
		}
	}
}

func TestServiceMonitorFindsTheHTTPPort(t *testing.T) {
	t.Parallel()
	manifests := render(t, monitored)
	monitor, service := one[ServiceMonitor](t, manifests), one[corev1.Service](t, manifests)
	same(t, "the label that Prometheus selects by", monitor.Labels["release"], "prometheus")
	if selector := monitor.Spec.Selector.MatchLabels; len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(labels.Set(service.Labels)) {
		t.Errorf("%v does not select %v", selector, service.Labels)
	}
	ports := map[string]int32{}
	for _, port := range service.Spec.Ports {
		ports[port.Name] = port.Port
	}
	same(t, "the port scraped", ports[monitor.Spec.Endpoints[0].Port], 8080)
}

func TestAlertsAreValidAsRenderedAndFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	rule := one[PrometheusRule](t, render(t, monitored))
	same(t, "the label that Prometheus selects by", rule.Labels["release"], "prometheus")
	checkRules(t, string(rule.Spec))
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestDashboardReachesGrafanaWithValidQueries(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	for _, m := range all[corev1.ConfigMap](t, render(t, monitored)) {
		if m.Labels["grafana_dashboard"] == "1" {
			if err := json.Unmarshal([]byte(m.Data["busyhold.json"]), &dashboard); err != nil {
				t.Fatal(err)
			}
		}
	}
	if len(dashboard.Panels) == 0 {
		t.Fatal("no ConfigMap has the sidecar's label and a dashboard")
	}

	grafana := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h", "$__interval_ms", "30000", "$__interval", "30s")
	var rules strings.Builder
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			fmt.Fprintf(&rules, "{record: query_%d_%d, expr: %q},", i, j, grafana.Replace(target.Expr))
		}
	}
	checkRules(t, "groups: [{name: dashboard, rules: ["+rules.String()+"]}]")
}

func checkRules(t *testing.T, rules string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	if out := promtool(t, "", "check", "rules", "--lint-fatal", path); strings.Contains(out, " 0 rules") {
		t.Error(out)
	}
}
