//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A peerScaler sends the broker what one of KEDA 2.21's scalers does for one
// poll. Their own package cannot be linked without some seventy other scalers
// and every cloud's SDK.
type peerScaler func(context.Context) (length int, err error)

// kedaListScript is the script of KEDA's pkg/scalers/redis_scaler.go (Apache-2.0, The KEDA Authors).
const kedaListScript = `
		local listName = KEYS[1]
		local listType = redis.call('type', listName).ok
		if listType == 'zset' then
			return redis.call('zcard', listName)
		elseif listType == 'set' then
			return redis.call('scard', listName)
		elseif listType == 'hash' then
			return redis.call('hlen', listName)
		elseif listType == 'list' or listType == 'none' then
			return redis.call('llen', listName)
		else
			return redis.error_reply('ERR unsupported key type: ' .. listType)
		end
	`

// kedaRedis is the `redis` trigger, which has a client of its own.
func kedaRedis(tb testing.TB, addr, list string) peerScaler {
	client := redis.NewClient(&redis.Options{Addr: addr})
	tb.Cleanup(func() { _ = client.Close() })
	return func(ctx context.Context) (int, error) {
		return client.Eval(ctx, kedaListScript, []string{list}).Int()
	}
}

// kedaRabbitMQ is the `rabbitmq` trigger with `protocol: http`. All of them share a transport.
func kedaRabbitMQ(client *http.Client, host, vhost, queue string) peerScaler {
	target := fmt.Sprintf("%s/api/queues/%s/%s", host, url.QueryEscape(vhost), url.QueryEscape(queue))
	return func(ctx context.Context) (int, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		if err != nil {
			return 0, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("queue %q: %s", queue, resp.Status)
		}
		var info struct {
			Messages int `json:"messages"`
		}
		err = json.NewDecoder(resp.Body).Decode(&info)
		return info.Messages, err
	}
}
