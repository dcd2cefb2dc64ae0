package testbed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// SidekiqVersions are the major versions that test/tools.sh fetches.
var SidekiqVersions = []int{6, 7, 8}

// Sidekiq is an application: a Redis, the jobs pushed to it and the workers
// that run them. Its fields may be changed before use.
type Sidekiq struct {
	Version int
	Redis   *Redis
	// Database is the database number, and Namespace the redis-namespace (Sidekiq 6 only).
	Database  int
	Namespace string
	// Sentinel, if set, is where workers look for the master.
	Sentinel *Redis
	// ClockError is how far the workers' wall clocks are ahead.
	ClockError time.Duration

	tb      testing.TB
	records string
	serial  atomic.Int64
}

// NewSidekiq returns an application without workers, on a Redis of its own.
func NewSidekiq(tb testing.TB, version int, redisConfig ...string) *Sidekiq {
	tb.Helper()
	return &Sidekiq{Version: version, Redis: StartRedis(tb, redisConfig...), tb: tb, records: tb.TempDir()}
}

// Metadata returns the least that a trigger for the application needs.
func (s *Sidekiq) Metadata() Metadata {
	return Metadata{"source": "sidekiq", "url": s.Redis.URL()}
}

// Heartbeat returns how often the workers report.
func (s *Sidekiq) Heartbeat() time.Duration {
	if s.Version < 7 {
		return 5 * time.Second
	}
	return 10 * time.Second
}

// WorkerOptions describe a Sidekiq process.
type WorkerOptions struct {
	// Host is the hostname that it reports: by default, one of its own.
	Host string
	// Queues default to "default", and Threads to 1.
	Queues  []string
	Threads int
	// UnannouncedQueue is one more that it takes jobs from, and leaves out of its heartbeat.
	UnannouncedQueue string
	// TakesNothing makes it leave its queues alone, as behind a rate limiter.
	TakesNothing bool
	// Cron loads sidekiq-cron, on Sidekiq 6.
	Cron bool
	// Args are further arguments, such as "-t", "600".
	Args []string
}

// A Worker is a real Sidekiq process.
type Worker struct {
	*Process
	Host string
	// Identity is its member of the set "processes".
	Identity string

	app *Sidekiq
}

// StartWorker starts a worker, and waits for its first heartbeat.
func (s *Sidekiq) StartWorker(options WorkerOptions) *Worker {
	s.tb.Helper()
	w := &Worker{Host: cmp.Or(options.Host, fmt.Sprint("pod-", s.serial.Add(1))), app: s}
	args := []string{
		"--require", filepath.Join(Root(s.tb), "test", "testbed", "sidekiq.rb"),
		"--environment", "production",
		"--concurrency", strconv.Itoa(cmp.Or(options.Threads, 1)),
	}
	for _, queue := range options.Queues {
		args = append(args, "--queue", queue)
	}
	name := fmt.Sprint("sidekiq-", s.Version)
	cmd := exec.Command(Tool(s.tb, name, "bin", "sidekiq"), append(args, options.Args...)...)
	cmd.Dir = s.records
	// Sidekiq prefers DYNO to the machine's hostname.
	cmd.Env = append(os.Environ(), "DYNO="+w.Host, "REDIS_OPTIONS="+s.redisOptions(), fmt.Sprint("CLOCK_ERROR=", s.ClockError.Seconds()))
	cmd.Env = append(cmd.Env, "UNANNOUNCED_QUEUE="+options.UnannouncedQueue, fmt.Sprint("TAKES_NOTHING=", options.TakesNothing))
	if options.Cron {
		cmd.Env = append(cmd.Env, "TZ=UTC", "CRON_RUBYLIB="+Tool(s.tb, "sidekiq-cron", "rubylib"))
	}
	w.Process = Start(s.tb, name+" on "+w.Host, cmd)

	Eventually(s.tb, 2*Patience, "the first heartbeat of "+w.Host, func() error {
		if w.Exited() {
			s.tb.Fatalf("%s ended while starting: %v", name, w.Wait())
		}
		identities, err := s.client().SMembers(s.tb.Context(), s.key("processes")).Result()
		for _, identity := range identities {
			if strings.HasPrefix(identity, fmt.Sprintf("%s:%d:", w.Host, w.PID())) {
				w.Identity = identity
				return nil
			}
		}
		return cmp.Or(err, errors.New("it is not among the processes"))
	})
	return w
}

// AwaitReport waits until the worker's heartbeat has this value in a field,
// such as "busy" or "quiet".
func (w *Worker) AwaitReport(field, want string) {
	s := w.app
	s.tb.Helper()
	Eventually(s.tb, Patience, fmt.Sprintf("%s to report %s=%s", w.Host, field, want), func() error {
		got, err := s.client().HGet(s.tb.Context(), s.key(w.Identity), field).Result()
		if err == nil && got != want {
			return fmt.Errorf("it reports %s", got)
		}
		return err
	})
}

// key returns the name in Redis of one of Sidekiq's keys.
func (s *Sidekiq) key(name string) string {
	if s.Namespace == "" {
		return name
	}
	return s.Namespace + ":" + name
}

func (s *Sidekiq) client() *redis.Client {
	if s.Redis.Client.Options().DB != s.Database {
		s.Redis.Client = s.Redis.Database(s.tb, s.Database)
	}
	return s.Redis.Client
}

func (s *Sidekiq) redisOptions() string {
	type sentinel struct {
		Host string `json:"host"`
		Port int    `json:"port"`
	}
	options := struct {
		URL       string     `json:"url"`
		Namespace string     `json:"namespace,omitempty"`
		Sentinels []sentinel `json:"sentinels,omitempty"`
	}{Namespace: s.Namespace}
	host := s.Redis.Addr
	if s.Sentinel != nil {
		host, options.Sentinels = SentinelMaster, []sentinel{{"127.0.0.1", s.Sentinel.Port}}
	}
	options.URL = fmt.Sprintf("redis://%s:%s@%s/%d", adminUser, adminPassword, host, s.Database)
	text, err := json.Marshal(options)
	must(s.tb, err)
	return string(text)
}
