package testbed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// RabbitMQVersions are the versions that the tests run.
var RabbitMQVersions = []string{"3.10", "4.2"}

// RabbitMQ is a running node, with the management plugin and the login guest/guest.
type RabbitMQ struct {
	*Process
	// Node is its name in a cluster, and Version one of [RabbitMQVersions].
	Node, Version string
	// AMQP and Management are the addresses that it listens on.
	AMQP, Management string

	dir            string
	distPort, epmd int
}

var sharedRabbitMQ = map[string]func(testing.TB) *RabbitMQ{}

func init() {
	for _, version := range RabbitMQVersions {
		sharedRabbitMQ[version] = Shared(func(tb testing.TB) *RabbitMQ { return StartRabbitMQ(tb, version) })
	}
}

// SharedRabbitMQ returns the node of that version which all tests share, each
// in a vhost of its own. Starting one takes many seconds of CPU.
func SharedRabbitMQ(tb testing.TB, version string) *RabbitMQ {
	tb.Helper()
	return sharedRabbitMQ[version](tb)
}

// StartRabbitMQ runs an empty node, with further lines for rabbitmq.conf.
func StartRabbitMQ(tb testing.TB, version string, config ...string) *RabbitMQ {
	tb.Helper()
	r := newRabbitMQ(tb, version, startEPMD(tb, version))
	r.configure(tb, config)
	r.Restart(tb)
	return r
}

// StartRabbitMQCluster runs several nodes as one cluster.
func StartRabbitMQCluster(tb testing.TB, version string, size int) []*RabbitMQ {
	tb.Helper()
	epmd := startEPMD(tb, version)
	var nodes []*RabbitMQ
	config := []string{"cluster_formation.peer_discovery_backend = classic_config"}
	for i := range size {
		r := newRabbitMQ(tb, version, epmd)
		config = append(config, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, r.Node))
		r.configure(tb, config)
		r.Restart(tb)
		nodes = append(nodes, r)
	}
	return nodes
}

// startEPMD runs Erlang's port mapper, which a node would start as a daemon that outlives it.
func startEPMD(tb testing.TB, version string) (port int) {
	tb.Helper()
	port = FreePort(tb)
	epmd := Tool(tb, "rabbitmq-"+version, "bin", "epmd")
	Start(tb, "epmd", exec.Command(epmd, "-address", "127.0.0.1", "-port", fmt.Sprint(port)))
	Eventually(tb, Patience, "epmd to listen", func() error {
		return exec.Command(epmd, "-port", fmt.Sprint(port), "-names").Run()
	})
	return port
}

func newRabbitMQ(tb testing.TB, version string, epmd int) *RabbitMQ {
	port := FreePorts(tb, 3)
	return &RabbitMQ{
		Node: fmt.Sprintf("r%d@localhost", port),
		AMQP: Loopback(port), Management: Loopback(port + 1),
		Version: version, dir: tb.TempDir(), distPort: port + 2, epmd: epmd,
	}
}

func (r *RabbitMQ) configure(tb testing.TB, config []string) {
	tb.Helper()
	host, port, _ := strings.Cut(r.Management, ":")
	config = append([]string{
		"listeners.tcp.1 = " + r.AMQP,
		"management.tcp.ip = " + host,
		"management.tcp.port = " + port,
		"distribution.listener.interface = 127.0.0.1",
	}, config...)
	for name, content := range map[string]string{
		"rabbitmq.conf":   strings.Join(config, "\n") + "\n",
		"enabled_plugins": "[rabbitmq_management].",
		".erlang.cookie":  fmt.Sprint("testbed", r.epmd),
	} {
		must(tb, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600))
	}
}

// Restart kills the node if it is running, starts it with the same ports and
// data, and waits until it is up.
func (r *RabbitMQ) Restart(tb testing.TB) {
	tb.Helper()
	r.Relaunch(tb)
	r.AwaitUp(tb)
}

// AwaitUp waits until the node has started, which takes minutes where CPU is scarce.
func (r *RabbitMQ) AwaitUp(tb testing.TB) {
	tb.Helper()
	Eventually(tb, 5*Patience, r.Node+" to start", func() error {
		if r.Exited() {
			tb.Fatalf("%s ended while starting", r.Node)
		}
		if !strings.Contains(r.Output(), "completed with") {
			return errors.New("it is still starting")
		}
		return nil
	})
}

// Relaunch is [RabbitMQ.Restart] without the wait, for nodes that wait for each other.
func (r *RabbitMQ) Relaunch(tb testing.TB) {
	tb.Helper()
	if r.Process != nil {
		r.Kill()
	}
	prefix := Tool(tb, "rabbitmq-"+r.Version)
	cmd := exec.Command(filepath.Join(prefix, "lib", "rabbitmq", "sbin", "rabbitmq-server"))
	cmd.Dir = r.dir
	cmd.Env = []string{
		"PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH"),
		"HOME=" + r.dir,
		"LC_ALL=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		fmt.Sprint("ERL_EPMD_PORT=", r.epmd),
		fmt.Sprint("RABBITMQ_DIST_PORT=", r.distPort),
		"RABBITMQ_NODENAME=" + r.Node,
		"RABBITMQ_CONF_ENV_FILE=/dev/null",
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(r.dir, "rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(r.dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(r.dir, "data"),
		"RABBITMQ_LOG_BASE=" + filepath.Join(r.dir, "logs"),
		// One scheduler that does not spin leaves the other tests their CPU.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
		// The script then execs the VM, so that the process is the broker itself.
		"RUNNING_UNDER_SYSTEMD=true",
	}
	r.Process = Start(tb, "rabbitmq "+r.Node, cmd)
}

// JSON is the body of a request to the management API, or a queue's arguments.
type JSON = map[string]any

// API makes a request to the management API that has to succeed, and returns
// the reply. The body may be nil, and each segment of the path is escaped.
func (r *RabbitMQ) API(tb testing.TB, method string, body JSON, segments ...string) []byte {
	tb.Helper()
	parts := []string{"http://guest:guest@" + r.Management + "/api"}
	for _, segment := range segments {
		parts = append(parts, url.PathEscape(segment))
	}
	target := strings.Join(parts, "/")
	var content []byte
	if body != nil {
		var err error
		content, err = json.Marshal(body)
		must(tb, err)
	}
	req, err := http.NewRequest(method, target, bytes.NewReader(content))
	must(tb, err)
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Timeout: Patience}).Do(req)
	must(tb, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	must(tb, err)
	if resp.StatusCode >= http.StatusMultipleChoices {
		tb.Fatalf("%s %q: %s: %s", method, segments, resp.Status, reply)
	}
	return reply
}
