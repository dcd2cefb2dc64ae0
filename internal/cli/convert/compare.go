package convert

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// connectionOf reads the connection of a busyhold trigger.
func connectionOf(keys map[string]string) *connection {
	link := &connection{values: map[string]value{}, auth: keys["connection"]}
	for _, key := range trigger.Keys() {
		if key.Connection {
			link.set(cmp.Or(key.SameAs, key.Name), value{text: keys[key.Name], variable: keys[key.Name+fromEnv]})
		}
	}
	return link
}

// unseen stands in for a login that cannot be read.
const unseen = "unseen"

// resolve reports false unless it can see where the connection leads. It leaves out certificates.
func (c *converter) resolve(ctx context.Context, link *connection) (trigger.Connection, bool) {
	keys := map[string]string{}
	for key, v := range link.values {
		switch key {
		case "brokerCA", "brokerCert", "brokerKey", "brokerInsecure", "timeout":
			if !link.has("url") {
				keys["brokerInsecure"] = "true" // which turns TLS on for a bare address
			}
		case "username", "password", "sentinelUsername", "sentinelPassword":
			keys[key] = cmp.Or(c.see(ctx, v), unseen)
		default:
			if keys[key] = c.see(ctx, v); keys[key] == "" {
				return trigger.Connection{}, false
			}
		}
	}
	if link.redisTLS && !link.has("url") {
		keys["brokerInsecure"] = "true"
	}
	resolved, err := trigger.ParseConnection(keys)
	if err != nil {
		return trigger.Connection{}, false
	}
	return resolved.WithDefaults(), true
}

// sameBroker reports whether two connections lead to the same queues, and whether that could be seen.
func (c *converter) sameBroker(ctx context.Context, a, b *connection) (same, known bool) {
	if maps.Equal(a.values, b.values) && a.auth == b.auth && len(a.values) > 0 {
		return true, true
	}
	first, seenFirst := c.resolve(ctx, a)
	second, seenSecond := c.resolve(ctx, b)
	if !seenFirst || !seenSecond {
		return false, false
	}
	if c.place(first) == c.place(second) {
		return true, true
	}
	// A Service has more names than those that place knows, so only another database, vhost or prefix is proof.
	return false, part(first) != part(second)
}

// place is equal for the AMQP and management URLs of one RabbitMQ.
func (c *converter) place(resolved trigger.Connection) string {
	if resolved.Vhost != "" {
		return c.shortHost(resolved.Hosts()[0]) + " " + resolved.Vhost
	}
	return c.shortened(resolved.String(), resolved)
}

// part is the end of a connection's label, which follows its hosts.
func part(resolved trigger.Connection) string {
	_, hostsAndPart, _ := strings.Cut(resolved.String(), "://")
	_, text, _ := strings.Cut(hostsAndPart, "/")
	return text
}

func (c *converter) shortened(url string, resolved trigger.Connection) string {
	for _, host := range resolved.Hosts() {
		url = strings.ReplaceAll(url, host+":", c.shortHost(host)+":")
	}
	return url
}

// shortHost gives a Service the shortest name that it has in the workload's namespace.
func (c *converter) shortHost(host string) string {
	for _, suffix := range []string{".", ".cluster.local", ".svc", "." + c.Scope.From.Namespace} {
		host = strings.TrimSuffix(host, suffix)
	}
	return host
}
