package redis

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// sentinelSchemes are those by which Celery and other clients say that the hosts are Sentinels.
var sentinelSchemes = []string{"sentinel", "redis+sentinel", "rediss+sentinel", "redis-sentinel", "rediss-sentinel"}

func readConnection(f *trigger.Fields, c *trigger.Connection, addressKey string) {
	u := trigger.URL{Hosts: f.Text(addressKey)}
	if addressKey == "url" {
		u = readURL(f)
	} else if strings.Contains(u.Hosts, "://") {
		f.Fail(addressKey, "must not be a URL; the broker's goes in url")
	}

	// A bare address and Celery's sentinel:// have no form for TLS, so it is the keys for TLS that turn it on.
	keysDecideTLS := u.Scheme == "" || u.Scheme == "sentinel"
	a := Address{TLS: strings.HasPrefix(u.Scheme, "rediss") || keysDecideTLS && c.HasTLSKeys()}
	a.SentinelMaster = readMaster(f, &u)
	a.Servers = readServers(f, addressKey, trigger.Split(u.Hosts, ",;\r\n"), a.SentinelMaster != "")
	a.DB = readDatabase(f, u)
	c.KeyPrefix = f.KeyPrefix()

	if inQuery := u.Option("password"); inQuery != "" && u.Password == "" {
		u.Username, u.Password, u.HasPassword = cmp.Or(u.Username, u.Option("username")), inQuery, true // as Python's client reads it
	}
	if !u.HasPassword && !f.Has("password") {
		u.Username, u.Password = "", u.Username // as Sidekiq's client reads redis://secret@host
	}
	c.Username, c.Password = readLogin(f, "password", cmp.Or(f.Text("username"), u.Username), cmp.Or(f.Text("password"), u.Password))
	a.SentinelUsername, a.SentinelPassword = readLogin(f, "sentinelPassword", f.Text("sentinelUsername"), f.Text("sentinelPassword"))
	if a.SentinelMaster == "" && f.Has("sentinelPassword") {
		f.Fail("sentinelMaster", "is needed with %s", f.Typed("sentinelPassword"))
	}
	c.Address = a
}

// readURL makes one URL of several, with the hosts of them all.
func readURL(f *trigger.Fields) trigger.URL {
	urls := f.URLs("url")
	joined := urls[0]
	for _, next := range urls[1:] {
		// Often only the first has the password and the database.
		agrees := func(first, next string) bool { return next == "" || next == first }
		sameLogin := agrees(joined.Username, next.Username) && agrees(joined.Password, next.Password)
		sameDatabase := agrees(cmp.Or(strings.Trim(joined.Path, "/"), "0"), strings.Trim(next.Path, "/"))
		if next.Scheme != joined.Scheme || !sameLogin || !sameDatabase {
			f.Fail("url", "has several URLs that differ in more than their hosts; give them one scheme, login and database")
		}
		joined.Hosts += "," + next.Hosts
	}
	return joined
}

// readMaster also takes the name out of redis+sentinel://HOSTS/MASTER/DB.
func readMaster(f *trigger.Fields, u *trigger.URL) string {
	master := f.Name("sentinelMaster")
	if !slices.Contains(sentinelSchemes, u.Scheme) {
		return master
	}
	if first, rest, _ := strings.Cut(strings.Trim(u.Path, "/"), "/"); strings.Trim(first, "0123456789") != "" {
		master, u.Path = cmp.Or(master, f.CheckName("url", f.Unescape("url", first))), rest
	}
	if master == "" {
		f.Fail("sentinelMaster", "is needed with a URL of Sentinels; Celery calls it master_name, in broker_transport_options")
	}
	return master
}

func readLogin(f *trigger.Fields, passwordKey, username, password string) (string, trigger.Secret) {
	if username == "default" {
		username = "" // the same user, and Redis 5 knows no other form
	}
	if username != "" && password == "" {
		f.FailWithoutPassword(passwordKey)
	}
	return username, trigger.NewSecret(password)
}

func readServers(f *trigger.Fields, addressKey string, hosts []string, areSentinels bool) string {
	ports := []string{"6379"}
	if areSentinels {
		ports = []string{"26379"}
	}
	if f.Has("port") {
		ports = trigger.Split(f.Text("port"), ",\r\n")
	}
	switch {
	case len(hosts) == 0:
		f.Fail(addressKey, "has no host")
	case len(hosts) > trigger.MaxHosts:
		f.Fail(addressKey, "has more than %d hosts", trigger.MaxHosts)
	case len(hosts) > 1 && !areSentinels:
		f.Fail(addressKey, "has several hosts; set sentinelMaster if they are Sentinels, or else name the one in use, and for Redis Cluster, which Sidekiq does not support, keep KEDA's trigger")
	case f.Has("port") && addressKey != "host":
		f.Fail("port", "goes only with host; put the port in %s", f.Typed(addressKey))
	case len(ports) != 1 && len(ports) != len(hosts):
		f.Fail("port", "must be one port, or one for each host")
	default:
		for i, host := range hosts {
			hosts[i] = f.HostPort(addressKey, host, f.Port("port", ports[i%len(ports)]))
		}
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), ",")
}

func readDatabase(f *trigger.Fields, u trigger.URL) int {
	name, text := "databaseIndex", f.Text("databaseIndex")
	if text == "" {
		name, text = "url", cmp.Or(strings.Trim(u.Path, "/"), u.Option("db"), "0")
	}
	db, err := strconv.ParseInt(text, 10, 32)
	if err != nil || db < 0 {
		f.Fail(name, "has a database that is not a number from 0 up; a redis-namespace goes in keyPrefix")
	}
	return int(db)
}
