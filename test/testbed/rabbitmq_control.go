package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Control runs rabbitmqctl on the node, which has to succeed.
func (r *RabbitMQ) Control(tb testing.TB, args ...string) {
	tb.Helper()
	prefix := Tool(tb, "rabbitmq-"+r.Version)
	cmd := exec.Command(filepath.Join(prefix, "lib", "rabbitmq", "sbin", "rabbitmqctl"), append([]string{"--node", r.Node}, args...)...)
	cmd.Env = []string{
		"PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH"),
		"HOME=" + r.dir,
		"LC_ALL=C.UTF-8",
		fmt.Sprint("ERL_EPMD_PORT=", r.epmd),
		"RABBITMQ_CONF_ENV_FILE=/dev/null",
		"RABBITMQ_CTL_ERL_ARGS=+S 1:1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("rabbitmqctl %v: %v: %s", args, err, output)
	}
}
