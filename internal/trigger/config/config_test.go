package config

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/busyhold/busyhold/internal/trigger"
)

var discard = slog.New(slog.DiscardHandler)

// write replaces a file as Kubernetes does, by swapping a symbolic link.
func write(t *testing.T, path, content string) {
	t.Helper()
	target := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(target, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, path+".new"); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
}

const version1 = "testdata/v1/config.yaml"

func TestVersion1KeepsItsMeaningHoweverItIsSaved(t *testing.T) {
	want := map[string]trigger.Connection{
		"shop-redis": {
			Address: trigger.RedisAddress{Servers: "redis.shop:6380", TLS: true, DB: 2}, Insecure: true, KeyPrefix: "shop",
			Username: "busyhold", Password: trigger.NewSecret("p@ss/wörd"), Timeout: 2 * time.Second,
		},
		"sentinel": {
			Address: trigger.RedisAddress{
				Servers: "sentinel-0.data:26379,sentinel-1.data:26379", DB: 1, SentinelMaster: "jobs", SentinelPassword: trigger.NewSecret("007"),
			},
			Timeout: 5 * time.Second,
		},
		"rabbit": {
			Address:  trigger.RabbitMQAddress{AMQPURL: "amqp://rabbit:5672", ManagementURL: "http://rabbit:8080/ops"},
			Username: "busyhold", Password: trigger.NewSecret("s3cret"), Timeout: 5 * time.Second,
		},
	}
	wantNamespaces := map[string]string{"shop-redis": "[shop shop-staging]", "sentinel": "[*]", "rabbit": "[billing]"}

	sample, err := files{}.read(version1)
	if err != nil {
		t.Fatal(err)
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"as it is":           sample,
		"on Windows":         "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"as UTF-16":          string(wide),
		"between separators": "---\n" + sample + "---\n",
		"typed loosely": strings.NewReplacer("managementUrl", "managementURL", "false", `"No"`, "version: 1", `Version: "1"`,
			"[shop, shop-staging]", "Shop, shop-staging").Replace(sample),
	} {
		t.Run(name, func(t *testing.T) {
			c, err := parse(text, version1, files{})
			if err != nil {
				t.Fatal(err)
			}
			got, namespaces := map[string]trigger.Connection{}, map[string]string{}
			for name, n := range c.connections {
				got[name], namespaces[name] = n.connection, fmt.Sprint(n.namespaces)
			}
			if diff := cmp.Diff(want, got, cmpopts.EquateComparable(trigger.Secret{})) + cmp.Diff(wantNamespaces, namespaces); diff != "" {
				t.Error(diff)
			}
			if c.allowInline {
				t.Error("inline connections are allowed")
			}
		})
	}
}

func TestBadConfigNamesTheLineAndNoSecret(t *testing.T) {
	// The connection's own keys start on line 5.
	const head = "version: 1\nconnections:\n  shop:\n    namespaces: [shop]\n"
	const redis = head + "    url: redis://:hunter2@redis\n"
	var many strings.Builder
	for i := range maxConnections + 1 {
		fmt.Fprintf(&many, "  c%d:\n", i)
	}
	for _, tc := range []struct{ text, want string }{
		{"# nothing\n", "config.yaml: the file is empty"},
		{"hunter2", "config.yaml:1: the file: must be a mapping"},
		{"connections:\n", "version: is missing"},
		{"version: 2\nnewKey: x\n", ":1: version: must be 1"},
		{"version: 1\nallowInlines: false\n", ":2: allowInlines: unknown key; the nearest is allowInline"},
		{"version: 1\nallowInline:\n", ":2: allowInline: must be true or false"},
		{"version: 1\nconnections:\n  - name: shop\n", ":2: connections: must be a mapping"},
		{"version: 1\nconnections:\n  redis://:hunter2@redis:\n", ":3: a connection's name"},
		{"version: 1\nconnections:\n  shop: redis://:hunter2@redis\n", ":3: shop: must be a mapping"},
		{"version: 1\nconnections:\n  shop:\n    url: redis://redis\n", ":3: shop: needs namespaces"},
		{"version: 1\nconnections:\n  shop:\n    namespaces: [a, shop-*]\n", ":4: namespaces: item 2"},
		{"version: 1\n---\nversion: 1\n", ":2: a second YAML document"},
		{"version: 1\nconnections:\n\tshop:\n", "line 3 is indented with a tab"},
		{"version: 1\nallowInline:\u00a0true\nconnections:\n", "line 2 has a no-break space"},
		{"```yaml\nversion: 1\n```\n", "line 1 is a Markdown fence"},
		{"version: 1\nconnections:\n" + many.String(), ":2: connections: has more than 1000"},
		{strings.Repeat("#", maxFileBytes+1), "larger than 1 MiB"},
		{head, ":3: shop: url: is missing"},
		{head + "    url: mysql://u:hunter2@db\n", ":5: url: must start with redis://, rediss://, amqp://"},
		{head + "    url: redis://u:hunter2\n", ":5: url: has a port"},
		{head + "    url: redis://redis\n    username: app\n", ":3: shop: password: is needed with a username, but is missing"},
		{redis + "    passwordfil: x\n", ":6: passwordfil: unknown key; the nearest is passwordFile"},
		{redis + "    passwordFromEnv: X\n", ":6: passwordFromEnv: unknown key"},
		{redis + "    queues: default\n", ":6: queues: unknown key"},
		{redis + "    vhost: x\n", ":6: vhost: applies only to RabbitMQ, and the broker is Redis"},
		{redis + "    URL: redis://other\n", ":6: url: is already set on line 5"},
		{redis + "  shop:\n", ":6: shop: is already set on line 3"},
		{redis + "    <<: {password: hunter2}\n", ":6: <<: merge keys"},
		{redis + "    password: {hunter2}\n", ":6: password: must be a single value"},
		{redis + "    password: !hunter2\n", ":6: password: starts with !"},
		{redis + "    password: &hunter2\n", ":6: password: has no value"},
		{redis + "    password: #hunter2\n", ":6: password: has no value"},
		{redis + "    password: *hunter2\n", "quote a value that starts with *"},
		{redis + "    passwordFile: hunter2\n", ":6: passwordFile: cannot read the file: no such file"},
		{redis + "    passwordFile: .\n", ":6: passwordFile: cannot read the file: is a directory"},
		{redis + "    passwordFile: empty\n", ":6: passwordFile: the file is empty"},
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "empty"), "\n")
		write(t, filepath.Join(dir, "config.yaml"), tc.text)
		_, err := Load(filepath.Join(dir, "config.yaml"), discard)
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.200q\ngave %v\nwant %s", tc.text, err, tc.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("version: 1\nconnections:\n  a: &a {url: 'redis://h', namespaces: [b]}\n  b: *a\n")
	f.Add("---\nversion: 1\nallowInline: no\nconnections:\n  a:\n    hosts: [a, b]\n    sentinelMaster: m\n    namespaces: '*'\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "file") {
			return // it must not wander about the disk
		}
		c, err := parse(text, "config.yaml", files{})
		if err != nil {
			return
		}
		for name, n := range c.connections {
			if len(n.namespaces) == 0 || len(n.connection.Hosts()) == 0 {
				t.Errorf("%s has the namespaces %q and the address %v", name, n.namespaces, n.connection)
			}
		}
	})
}
