package testbed

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Prometheus is a real one, which scrapes each second.
type Prometheus struct{ address string }

// StartPrometheus scrapes /metrics at the given addresses.
func StartPrometheus(tb testing.TB, targets ...string) *Prometheus {
	tb.Helper()
	dir, p := tb.TempDir(), &Prometheus{Loopback(FreePort(tb))}
	config := filepath.Join(dir, "prometheus.yaml")
	text := fmt.Sprintf("global: {scrape_interval: 1s}\nscrape_configs: [{job_name: busyhold, static_configs: [{targets: ['%s']}]}]", strings.Join(targets, "', '"))
	must(tb, os.WriteFile(config, []byte(text), 0o600))
	Start(tb, "prometheus", exec.Command(Tool(tb, "promtool", "bin/prometheus"),
		"--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", p.address))
	Eventually(tb, Patience, "Prometheus to scrape every target", func() error {
		series, err := p.Query("up == 1")
		if err == nil && len(series) < len(targets) {
			return fmt.Errorf("%d are up", len(series))
		}
		return err
	})
	return p
}

// A Series is one value of a query's result.
type Series struct {
	Labels map[string]string
	Value  float64
}

// QueryLately returns the last value that each series of an expression has had, as the right end of its graph would show.
func (p *Prometheus) QueryLately(expression string) ([]Series, error) {
	if series, err := p.Query(expression); err != nil || len(series) > 0 {
		return series, err
	}
	return p.Query("last_over_time((" + expression + ")[15m:2s])")
}

// Query evaluates an expression at the present time.
func (p *Prometheus) Query(expression string) ([]Series, error) {
	response, err := http.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage // the time, and the value in quotes
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, reply.Error)
	}
	var series []Series
	for _, r := range reply.Data.Result {
		value, err := strconv.ParseFloat(strings.Trim(string(r.Value[1]), `"`), 64)
		if err != nil {
			return nil, err
		}
		series = append(series, Series{r.Metric, value})
	}
	return series, nil
}
