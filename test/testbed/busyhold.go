package testbed

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

var binary struct {
	sync.Once
	path string
	err  error
}

// Binary builds busyhold once, with the race detector if the tests have it,
// and returns its path. BUSYHOLD_BINARY names another to test, such as a release's.
func Binary(tb testing.TB) string {
	tb.Helper()
	if path := os.Getenv("BUSYHOLD_BINARY"); path != "" {
		return path
	}
	root := Root(tb)
	binary.Do(func() { binary.path, binary.err = build(root) })
	must(tb, binary.err)
	return binary.path
}

// build writes to a fixed path, where Go does not link again what is up to date.
func build(root string) (string, error) {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	dir := filepath.Join(root, "bin", "test")
	if race {
		dir += "-race"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}

	// Test packages run side by side, each as a process.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	tags, err := os.ReadFile(filepath.Join(root, "cmd", "busyhold", "build-tags"))
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "busyhold")
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-tags="+strings.TrimSpace(string(tags)), "-o", path, "./cmd/busyhold")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building busyhold: %w\n%s", err, output)
	}
	return path, nil
}

// Command prepares a run of the binary. It inherits neither busyhold's flags
// nor a Kubernetes cluster from the environment.
func Command(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.Command(Binary(tb), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "BUSYHOLD_") || strings.HasPrefix(v, "KUBE")
	})
	return cmd
}

// Busyhold is a running `busyhold serve`.
type Busyhold struct {
	*Process
	// GRPC and HTTP are the addresses that it listens on.
	GRPC, HTTP string
	// Conn is a plain-text connection to GRPC.
	Conn *grpc.ClientConn
}

// StartBusyhold runs `busyhold serve` on free ports, with further flags. The
// test fails unless it runs free of data races, and exits with 0 on SIGTERM.
func StartBusyhold(tb testing.TB, flags ...string) *Busyhold {
	tb.Helper()
	args := append([]string{"serve", "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"}, flags...)
	b := &Busyhold{Process: Start(tb, "busyhold", Command(tb, args...))}
	tb.Cleanup(func() {
		if err := b.Stop(); err != nil {
			tb.Errorf("busyhold did not stop cleanly: %v", err)
		}
		if _, report, found := strings.Cut(b.Output(), "WARNING: DATA RACE"); found {
			tb.Errorf("busyhold has a data race:%s", report)
		}
	})
	// In the text and the JSON format alike.
	match := b.AwaitOutput(tb, `serving.*grpc[=":]+([^\s"]+).*http[=":]+([^\s"]+)`)
	b.GRPC, b.HTTP = match[1], match[2]
	b.Conn = b.Dial(tb, insecure.NewCredentials())
	return b
}

// Page returns a page of the HTTP port, which has to answer with 200.
func (b *Busyhold) Page(tb testing.TB, path string) string {
	tb.Helper()
	response, err := http.Get("http://" + b.HTTP + path)
	must(tb, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		tb.Fatalf("GET %s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

// Dial returns a new connection to the gRPC port.
func (b *Busyhold) Dial(tb testing.TB, creds credentials.TransportCredentials) *grpc.ClientConn {
	tb.Helper()
	conn, err := grpc.NewClient(b.GRPC, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	must(tb, err)
	closeAtEnd(tb, conn)
	return conn
}
