package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	// A Sentinel that does not answer holds up a read for sentinelTimeout, once in retrySentinelAfter.
	sentinelTimeout    = time.Second
	retrySentinelAfter = 5 * time.Second
)

// A sentinel asks one Sentinel at a time where the master is. go-redis's
// failover client is not used, because it waits for every Sentinel before it
// connects, and panics in goroutines of its own on a short reply.
type sentinel struct {
	config Config
	asking int // position in config.Addrs
	client *goredis.SentinelClient

	master  string // the address that the link was made to
	retryAt time.Time
}

// findMaster asks all the Sentinels at once, and returns the first to name the master.
func findMaster(ctx context.Context, c Config) (*sentinel, error) {
	c.Username, c.Password, c.DB = c.SentinelUsername, c.SentinelPassword, 0
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	masters, errs := make([]string, len(c.Addrs)), make([]error, len(c.Addrs))
	var asking sync.WaitGroup
	for i := range c.Addrs {
		asking.Go(func() {
			s := sentinel{config: c, asking: i}
			defer s.close()
			if masters[i], errs[i] = s.ask(ctx); errs[i] == nil {
				cancel()
			}
		})
	}
	asking.Wait()
	for i, err := range errs {
		if err == nil {
			return &sentinel{config: c, asking: i, master: masters[i]}, nil
		}
	}
	return nil, errors.Join(errs...)
}

func (s *sentinel) ask(ctx context.Context) (master string, err error) {
	addr, name := s.config.Addrs[s.asking], s.config.SentinelMaster
	if s.client == nil {
		s.client = goredis.NewSentinelClient(s.config.options(addr, &replyLimits{}))
	}
	client := s.client
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()

	hostAndPort, err := client.GetMasterAddrByName(ctx, name).Result()
	switch {
	case errors.Is(err, goredis.Nil):
		return "", fmt.Errorf("sentinelMaster: the Sentinel at %s knows no master %q", addr, name)
	case err != nil && says(err, "NOAUTH"):
		return "", fmt.Errorf("%w: asking the Sentinel at %s: %w", ErrNoSentinelPassword, addr, err)
	case err != nil:
		return "", fmt.Errorf("asking the Sentinel at %s: %w", addr, err)
	case len(hostAndPort) != 2:
		return "", fmt.Errorf("%w: the Sentinel at %s gave no host and port", ErrBadReply, addr)
	}
	return net.JoinHostPort(hostAndPort[0], hostAndPort[1]), nil
}

// checkMaster fails if the master has changed. A Sentinel that does not answer
// is no reason to stop reading, so the next one is asked a little later.
func (s *sentinel) checkMaster(ctx context.Context, now time.Time) error {
	if now.Before(s.retryAt) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
	defer cancel()
	master, err := s.ask(ctx)
	if err == nil && master != s.master {
		return fmt.Errorf("%w: Sentinel names another master", ErrNotCurrent)
	}
	if err != nil {
		s.close()
		s.asking, s.retryAt = (s.asking+1)%len(s.config.Addrs), now.Add(retrySentinelAfter)
	}
	return nil
}

func (s *sentinel) close() {
	if s.client != nil {
		_ = s.client.Close() // it fails only if closed already
		s.client = nil
	}
}
