package trigger

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// readRedis reads the rest of a connection whose address is under the given key.
func (f *Fields) readRedis(c *Connection, address string) {
	u := URL{Hosts: f.Text(address)}
	if address == "url" {
		u = f.URL(address)
		if u.Scheme != "redis" && u.Scheme != "rediss" {
			f.Fail(address, "must start with redis:// or rediss:// for source sidekiq")
		}
		c.RedisTLS = u.Scheme == "rediss"
	} else if strings.Contains(u.Hosts, "://") {
		f.Fail(address, "must not be a URL; the broker's goes in url")
	}

	c.SentinelMaster = f.CheckName("sentinelMaster", f.Text("sentinelMaster"))
	c.Addrs = f.redisAddrs(address, Split(u.Hosts, ",\r\n"))
	c.DB = f.database(u)
	c.KeyPrefix = f.KeyPrefix()

	if !u.HasPassword && !f.Has("password") {
		u.Username, u.Password = "", u.Username // as Sidekiq's client reads redis://secret@host
	}
	c.Username, c.Password = f.redisLogin("password", cmp.Or(f.Text("username"), u.Username), cmp.Or(f.Text("password"), u.Password))
	c.SentinelUsername, c.SentinelPassword = f.redisLogin("sentinelPassword", f.Text("sentinelUsername"), f.Text("sentinelPassword"))
	if c.SentinelMaster == "" && f.Has("sentinelPassword") {
		f.Fail("sentinelMaster", "is needed with %s", f.Typed("sentinelPassword"))
	}
}

func (f *Fields) redisLogin(passwordKey, username, password string) (string, Secret) {
	if username == "default" {
		username = "" // the same user, and Redis 5 knows no other form
	}
	if username != "" && password == "" {
		f.Fail(passwordKey, "is needed with a username, but %s", f.dialect.missing)
	}
	return username, NewSecret(password)
}

func (f *Fields) redisAddrs(address string, hosts []string) string {
	ports := []string{"6379"}
	if f.Has("sentinelMaster") {
		ports = []string{"26379"}
	}
	if f.Has("port") {
		ports = Split(f.Text("port"), ",\r\n")
	}
	switch {
	case len(hosts) == 0:
		f.Fail(address, "has no host")
	case len(hosts) > MaxHosts:
		f.Fail(address, "has more than %d hosts", MaxHosts)
	case len(hosts) > 1 && !f.Has("sentinelMaster"):
		f.Fail(address, "has several hosts; set sentinelMaster if they are Sentinels, and for Redis Cluster, which Sidekiq does not support, keep KEDA's trigger")
	case f.Has("port") && address != "host":
		f.Fail("port", "goes only with host; put the port in %s", f.Typed(address))
	case len(ports) != 1 && len(ports) != len(hosts):
		f.Fail("port", "must be one port, or one for each host")
	}
	if f.err != nil {
		return ""
	}
	for i, host := range hosts {
		hosts[i] = f.HostPort(address, host, f.Port("port", ports[i%len(ports)]))
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), ",")
}

func (f *Fields) database(u URL) int {
	name, text := "databaseIndex", f.Text("databaseIndex")
	if text == "" {
		// The query's other options tune the worker's own client, so a fault in them is not ours.
		options, _ := url.ParseQuery(u.Query)
		name, text = "url", cmp.Or(strings.Trim(u.Path, "/"), options.Get("db"), "0")
	}
	db, err := strconv.ParseInt(text, 10, 32)
	if err != nil || db < 0 {
		f.Fail(name, "has a database that is not a number from 0 up; a redis-namespace goes in keyPrefix")
	}
	return int(db)
}

func (f *Fields) KeyPrefix() string {
	return f.CheckName("keyPrefix", strings.TrimSuffix(f.Text("keyPrefix"), ":"))
}
