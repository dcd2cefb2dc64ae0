package trigger

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// readRedis reads the rest of a connection whose address is under the given key.
func (f *fields) readRedis(c *Connection, address string) {
	u := brokerURL{hosts: f.text(address)}
	if address == "url" {
		u = f.url(address)
		if u.scheme != "redis" && u.scheme != "rediss" {
			f.fail(address, "must start with redis:// or rediss:// for source sidekiq")
		}
		c.RedisTLS = u.scheme == "rediss"
	} else if strings.Contains(u.hosts, "://") {
		f.fail(address, "must not be a URL; the broker's goes in url")
	}

	c.SentinelMaster = f.checkName("sentinelMaster", f.text("sentinelMaster"))
	c.Addrs = f.redisAddrs(address, split(u.hosts, ",\r\n"))
	c.DB = f.database(u)
	c.KeyPrefix = f.keyPrefix()

	if !u.hasPassword && !f.has("password") {
		u.username, u.password = "", u.username // as Sidekiq's client reads redis://secret@host
	}
	c.Username, c.Password = f.redisLogin("password", cmp.Or(f.text("username"), u.username), cmp.Or(f.text("password"), u.password))
	c.SentinelUsername, c.SentinelPassword = f.redisLogin("sentinelPassword", f.text("sentinelUsername"), f.text("sentinelPassword"))
	if c.SentinelMaster == "" && f.has("sentinelPassword") {
		f.fail("sentinelMaster", "is needed with %s", f.typed("sentinelPassword"))
	}
}

func (f *fields) redisLogin(passwordKey, username, password string) (string, Secret) {
	if username == "default" {
		username = "" // the same user, and Redis 5 knows no other form
	}
	if username != "" && password == "" {
		f.fail(passwordKey, "is needed with a username, but %s", f.dialect.missing)
	}
	return username, NewSecret(password)
}

func (f *fields) redisAddrs(address string, hosts []string) string {
	ports := []string{"6379"}
	if f.has("sentinelMaster") {
		ports = []string{"26379"}
	}
	if f.has("port") {
		ports = split(f.text("port"), ",\r\n")
	}
	switch {
	case len(hosts) == 0:
		f.fail(address, "has no host")
	case len(hosts) > maxHosts:
		f.fail(address, "has more than %d hosts", maxHosts)
	case len(hosts) > 1 && !f.has("sentinelMaster"):
		f.fail(address, "has several hosts; set sentinelMaster if they are Sentinels, and for Redis Cluster, which Sidekiq does not support, keep KEDA's trigger")
	case f.has("port") && address != "host":
		f.fail("port", "goes only with host; put the port in %s", f.typed(address))
	case len(ports) != 1 && len(ports) != len(hosts):
		f.fail("port", "must be one port, or one for each host")
	}
	if f.err != nil {
		return ""
	}
	for i, host := range hosts {
		hosts[i] = f.hostPort(address, host, f.port("port", ports[i%len(ports)]))
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), ",")
}

func (f *fields) database(u brokerURL) int {
	name, text := "databaseIndex", f.text("databaseIndex")
	if text == "" {
		// The query's other options tune the worker's own client, so a fault in them is not ours.
		options, _ := url.ParseQuery(u.query)
		name, text = "url", cmp.Or(strings.Trim(u.path, "/"), options.Get("db"), "0")
	}
	db, err := strconv.ParseInt(text, 10, 32)
	if err != nil || db < 0 {
		f.fail(name, "has a database that is not a number from 0 up; a redis-namespace goes in keyPrefix")
	}
	return int(db)
}

func (f *fields) keyPrefix() string {
	return f.checkName("keyPrefix", strings.TrimSuffix(f.text("keyPrefix"), ":"))
}
