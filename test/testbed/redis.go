package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis is a running Redis server or Sentinel.
type Redis struct {
	*Process
	Port int
	Addr string
	// Client is the test's own way in, as a user that may do anything, whatever
	// the test does to the default user.
	Client *redis.Client

	command, config string
}

const adminUser, adminPassword = "testbed", "testbed-password"

// StartRedis runs an empty Redis, with further lines for redis.conf. It saves
// only when told to.
func StartRedis(tb testing.TB, config ...string) *Redis {
	tb.Helper()
	return startRedis(tb, "redis-server", append([]string{`save ""`, "repl-diskless-sync-delay 0"}, config...))
}

// StartReplica runs a Redis that copies r, and waits until it has caught up.
func (r *Redis) StartReplica(tb testing.TB, config ...string) *Redis {
	tb.Helper()
	replica := StartRedis(tb, append([]string{fmt.Sprint("replicaof 127.0.0.1 ", r.Port)}, config...)...)
	replica.AwaitOutput(tb, "REPLICA sync: Finished with success")
	return replica
}

// SentinelMaster is the name under which [StartSentinel] knows its master.
const SentinelMaster = "jobs"

// StartSentinel runs a Sentinel that watches master, and is a quorum by itself.
func StartSentinel(tb testing.TB, master *Redis, config ...string) *Redis {
	tb.Helper()
	return startRedis(tb, "redis-sentinel", append([]string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 1", SentinelMaster, master.Port),
		fmt.Sprintf("sentinel down-after-milliseconds %s 5000", SentinelMaster),
		fmt.Sprintf("sentinel failover-timeout %s 10000", SentinelMaster),
	}, config...))
}

func startRedis(tb testing.TB, command string, config []string) *Redis {
	tb.Helper()
	dir, port := tb.TempDir(), FreePort(tb)
	r := &Redis{
		Port:    port,
		Addr:    Loopback(port),
		command: Tool(tb, "redis", "bin", command),
		config:  filepath.Join(dir, "redis.conf"),
	}
	config = append([]string{
		"bind 127.0.0.1",
		fmt.Sprint("port ", port),
		fmt.Sprintf("dir %q", dir),
		fmt.Sprintf("user %s on >%s ~* &* +@all", adminUser, adminPassword),
	}, config...)
	must(tb, os.WriteFile(r.config, []byte(strings.Join(config, "\n")+"\n"), 0o600))
	r.Client = r.Database(tb, 0)
	r.Restart(tb)
	return r
}

// Restart kills the server if it is running, and starts it on the same port
// with whatever it last saved. It may still be loading that on return.
func (r *Redis) Restart(tb testing.TB) {
	tb.Helper()
	if r.Process != nil {
		r.Kill()
	}
	r.Process = Start(tb, filepath.Base(r.command), exec.Command(r.command, r.config))
	r.AwaitOutput(tb, "Server initialized|Sentinel ID is")
}

// URL returns the address as a URL without credentials.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Database is [Redis.Client] for another database number.
func (r *Redis) Database(tb testing.TB, number int) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: r.Addr, DB: number, Username: adminUser, Password: adminPassword, ReadTimeout: Patience,
	})
	closeAtEnd(tb, client)
	return client
}

// Do runs a command that has to succeed.
func (r *Redis) Do(tb testing.TB, args ...any) {
	tb.Helper()
	if err := r.Client.Do(tb.Context(), args...).Err(); err != nil {
		tb.Fatalf("%v: %v", args[0], err)
	}
}
