package redis

import (
	"context"
	"errors"
	"fmt"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

// firstSentinel returns the address of the first Sentinel to name the master.
// go-redis would wait for them all, so one lost node would keep it from ever
// connecting in time.
func firstSentinel(ctx context.Context, c Config) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(c.Addrs))
	var asking sync.WaitGroup
	for i, addr := range c.Addrs {
		asking.Go(func() {
			if errs[i] = askSentinel(ctx, c, addr); errs[i] == nil {
				cancel()
			}
		})
	}
	asking.Wait()
	for i, err := range errs {
		if err == nil {
			return c.Addrs[i], nil
		}
	}
	return "", errors.Join(errs...)
}

func askSentinel(ctx context.Context, c Config, addr string) error {
	c.Addrs, c.Username, c.Password, c.DB = []string{addr}, c.SentinelUsername, c.SentinelPassword, 0
	client := goredis.NewSentinelClient(c.options().Simple())
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()

	switch err := client.GetMasterAddrByName(ctx, c.SentinelMaster).Err(); {
	case errors.Is(err, goredis.Nil):
		return fmt.Errorf("sentinelMaster: the Sentinel at %s knows no master %q", addr, c.SentinelMaster)
	case err != nil:
		return fmt.Errorf("asking the Sentinel at %s: %w", addr, err)
	}
	return nil
}
