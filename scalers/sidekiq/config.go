package sidekiq

import "github.com/busyhold/busyhold/scalers/internal/redis"

// Config says how to reach the Redis that Sidekiq uses. Its KeyPrefix is the
// redis-namespace, without its colon.
type Config = redis.Config

// The causes that an error from any source on Redis may wrap.
var (
	ErrNoAnswer           = redis.ErrNoAnswer
	ErrNoPassword         = redis.ErrNoPassword
	ErrNoSentinelPassword = redis.ErrNoSentinelPassword
	ErrWrongPassword      = redis.ErrWrongPassword
	ErrWebServer          = redis.ErrWebServer
)
