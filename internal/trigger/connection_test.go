package trigger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/busyhold/busyhold/server/certstest"
)

func TestRedisURLs(t *testing.T) {
	for raw, want := range map[string]struct{ label, username, password string }{
		"rediss://Redis.Shop:6380/3":        {"rediss://redis.shop:6380/3", "", ""},
		"redis://:pw@[::1]":                 {"redis://[::1]:6379/0", "", "pw"},
		"redis://pw@my_redis/":              {"redis://my_redis:6379/0", "", "pw"},
		"redis://app:p%2Fw+@x:y@redis/1":    {"redis://redis:6379/1", "app", "p/w+@x:y"},
		"redis://redis?password=p%26w":      {"redis://redis:6379/0", "", "p&w"},
		"redis://r?username=app&password=x": {"redis://r:6379/0", "app", "x"},
		"redis://:a;b,c=d@r?password=x":     {"redis://r:6379/0", "", "a;b,c=d"},
		"redis+sentinel://:pw@a,b:1/main/2": {"redis://a:26379,b:1/2?master=main", "", "pw"},
		"rediss+sentinel://a/main":          {"rediss://a:26379/0?master=main", "", ""},
		"redis://redis?db=4&pool_size=10;":  {"redis://redis:6379/4", "", ""},
	} {
		c := mustParse(t, onSidekiq(metadata{"url": raw})).Connection
		if c.String() != want.label || c.Username != want.username || c.Password.Reveal() != want.password {
			t.Errorf("%s gave %v, user %q, password %q; want %+v", raw, c, c.Username, c.Password.Reveal(), want)
		}
	}
}

func TestRabbitMQURLs(t *testing.T) {
	for _, tc := range []struct{ url, managementURL, amqp, management, vhost string }{
		{"amqps://rabbit/shop?heartbeat=30", "", "amqps://rabbit:5671", "https://rabbit:15671", "shop"},
		{"pyamqp://guest@rabbit//", "", "amqp://rabbit:5672", "http://rabbit:15672", "/"},
		{"librabbitmq://rabbit", "", "amqp://rabbit:5672", "http://rabbit:15672", "/"},
		{"amqp://a//;amqp://b//", "", "amqp://a:5672", "http://a:15672", "/"},
		{"pyamqp://u:pw@a/shop; pyamqp://u:pw@b/shop;", "", "amqp://a:5672", "http://a:15672", "shop"},
		{"amqp://u:p;w@a,amqp://u:p;w@b/%2F", "", "amqp://a:5672", "http://a:15672", "/"},
		{"amqp://rabbit/%2f/messages", "", "amqp://rabbit:5672", "http://rabbit:15672", "/"},
		{"amqp://rabbit//shop/eu", "", "amqp://rabbit:5672", "http://rabbit:15672", "/shop/eu"},
		{"amqp://[::1]:1/a%2Fb+c", "", "amqp://[::1]:1", "http://[::1]:15672", "a/b+c"},
		{"amqp://u:pw@rabbit", "https://u:pw@ops/rabbit/api/", "amqp://rabbit:5672", "https://ops:443/rabbit", "/"},
		{"http://rabbit:15672/#/queues", "", "", "http://rabbit:15672", "/"},
		{"http://rabbit:15672//", "", "", "http://rabbit:15672", "/"},
		{"http://rabbit/shop", "", "", "http://rabbit:80", "shop"},
		{"https://ops/my%20rabbit/%2F", "", "", "https://ops:443/my%20rabbit", "/"},
		{"https://ops/rabbit/", "", "", "https://ops:443/rabbit", "/"},
	} {
		c := mustParse(t, onRabbit(metadata{"url": tc.url, "managementUrl": tc.managementURL})).Connection
		want := RabbitMQAddress{AMQPURL: tc.amqp, ManagementURL: tc.management}
		if strings.Count(tc.url, "://") > 1 {
			want.OtherAMQPURLs, want.OtherManagementURLs = "amqp://b:5672", "http://b:15672"
		}
		if c.Address != want || c.Vhost != tc.vhost {
			t.Errorf("%s gave %+v, vhost %q; want %+v", tc.url, c.Address, c.Vhost, tc)
		}
	}
}

func TestCelerysRedisURLs(t *testing.T) {
	ca := certstest.NewCA(t).Cert
	for _, tc := range []struct {
		keys            metadata
		label, password string
		insecure        bool
	}{
		{metadata{"url": "sentinel://:pw@b/3;sentinel://:pw@a:1/3", "sentinelMaster": "m"}, "redis://a:1,b:26379/3?master=m", "pw", false},
		{metadata{"url": "sentinel://:pw@a/3;sentinel://b;", "sentinelMaster": "m"}, "redis://a:26379,b:26379/3?master=m", "pw", false},
		{metadata{"url": "sentinel://a", "sentinelMaster": "m", "brokerCA": ca}, "rediss://a:26379/0?master=m", "", false},
		{metadata{"url": "rediss://r/1?ssl_cert_reqs=required"}, "rediss://r:6379/1", "", false},
		{metadata{"url": "rediss://r/1?ssl_cert_reqs=CERT_NONE"}, "rediss://r:6379/1", "", true},
		{metadata{"url": "rediss://r?ssl_cert_reqs=none", "brokerCA": ca}, "rediss://r:6379/0", "", false},
		{metadata{"url": "rediss://r?ssl_cert_reqs=none", "brokerInsecure": "false"}, "rediss://r:6379/0", "", false},
		{metadata{"url": "rediss://r?ssl_cert_reqs=none", "source": "sidekiq"}, "rediss://r:6379/0", "", false},
	} {
		c := mustParse(t, with(metadata{"source": "celery"}, tc.keys)).Connection
		if c.String() != tc.label || c.Password.Reveal() != tc.password || c.Insecure != tc.insecure {
			t.Errorf("%s gave %v, password %q, insecure %t", tc.keys["url"], c, c.Password.Reveal(), c.Insecure)
		}
	}
}

func TestOddButRealQueueNamesAreKept(t *testing.T) {
	for _, m := range []metadata{
		onSidekiq(metadata{"queues": "shard:1"}), onSidekiq(metadata{"queues": "{default}"}), onSidekiq(metadata{"queues": "a|b"}),
		onRabbit(metadata{"queues": "a;b c"}), onRabbit(metadata{"queues": "Shop$Orders"}),
	} {
		if got := mustParse(t, m).Query.Queues; len(got) != 1 || got[0] != m["queues"] {
			t.Errorf("%s gave %q", m["queues"], got)
		}
	}
}

func TestConnectionsAreEqualOnlyIfAddressAndCredentialsAre(t *testing.T) {
	ca := certstest.NewCA(t)
	// Spellings in one group share a connection, and no two groups do.
	groups := [][]metadata{
		{
			onSidekiq(metadata{"url": "redis://:pw@redis"}),
			onSidekiq(metadata{"url": "REDIS://default:p%77@Redis:06379/0", "timeout": "5s", "queues": "other"}),
			onSidekiq(metadata{"url": "redis://:old@redis/7", "passwordFromEnv": "pw\n", "databaseIndex": "0"}),
			onSidekiq(metadata{"url": "", "address": "redis", "password": "pw", "brokerInsecure": "false"}),
		},
		{onSidekiq(metadata{"url": "redis://:PW@redis"})},
		{onSidekiq(metadata{"url": "redis://app:pw@redis"}), onSidekiq(metadata{"url": "redis://app@redis", "password": "pw"})},
		{onSidekiq(metadata{"url": "redis://:pw@redis/1"})},
		{onSidekiq(metadata{"url": "redis://:pw@redis", "keyPrefix": "shop"})},
		{onSidekiq(metadata{"url": "rediss://:pw@redis"})},
		{
			onSidekiq(metadata{"url": "rediss://redis", "brokerCA": ca.Cert}),
			onSidekiq(metadata{"url": "", "address": "redis:6379", "brokerCA": "\ufeff" + strings.ReplaceAll(ca.Cert, "\n", "\r\n  ")}),
			onSidekiq(metadata{"url": "rediss://redis", "brokerCAFromEnv": strings.ReplaceAll(ca.Cert, "\n", `\n`)}),
		},
		{
			onSidekiq(metadata{"url": "redis://a,b", "sentinelMaster": "main"}),
			onSidekiq(metadata{"url": "redis://a:26379, redis://b:26379", "sentinelMaster": "main"}),
			onSidekiq(metadata{"url": "sentinel://a;sentinel://b/0", "sentinelMaster": "main"}),
			onSidekiq(metadata{"url": "redis+sentinel://a,b/main"}),
			onSidekiq(metadata{"url": "", "addresses": "b:26379, a:26379, b", "sentinelMaster": "main"}),
		},
		{onRabbit(nil), onRabbit(metadata{"url": "amqp://guest:guest@rabbit:5672/%2f", "managementUrl": "http://rabbit:15672/"})},
		{onRabbit(metadata{"vhost": "shop"}), onRabbit(metadata{"url": "amqp://rabbit/shop"})},
	}
	groupOf := map[Connection]int{}
	for i, group := range groups {
		for _, m := range group {
			groupOf[mustParse(t, m).Connection] = i
		}
		if len(groupOf) != i+1 {
			t.Fatalf("%d connections after group %d: %v", len(groupOf), i, groupOf)
		}
	}
}

func TestAnyEscapedPasswordSurvivesAURL(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringN(1, 40, -1).Draw(t, "password")
		login := url.UserPassword("app", password).String()
		for _, m := range []metadata{onSidekiq(metadata{"url": "redis://" + login + "@host"}), onRabbit(metadata{"url": "amqp://" + login + "@host"})} {
			s, err := Parse(m)
			if err != nil || s.Connection.Password.Reveal() != password {
				t.Fatalf("%s gave %q, %v", m["url"], s.Connection.Password.Reveal(), err)
			}
		}
	})
}

func TestPrintingSettingsShowsNoSecret(t *testing.T) {
	client := certstest.NewCA(t).Issue(t)
	s := mustParse(t, onSidekiq(metadata{
		"url": "rediss://app:hunter2@s1,s2/3", "sentinelMaster": "main", "sentinelPassword": "hunter2",
		"brokerCert": client.Cert + client.Key, "brokerKey": client.Key,
	}))
	if got, want := s.Connection.String(), "rediss://s1:26379,s2:26379/3?master=main"; got != want {
		t.Errorf("the label is %s, want %s", got, want)
	}

	// fmt calls no method on an unexported field, and reads it by reflection.
	hidden := struct{ connection Connection }{s.Connection}
	var out bytes.Buffer
	for _, value := range []any{s, &s, s.Connection, s.Connection.Password, hidden} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		if err := json.NewEncoder(&out).Encode(value); err != nil {
			t.Error(err)
		}
	}
	for _, secret := range []string{"hunter2", strings.Split(client.Key, "\n")[1]} {
		if strings.Contains(out.String(), secret) {
			t.Errorf("%q was printed", secret)
		}
	}
}
