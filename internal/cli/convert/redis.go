package convert

import (
	"context"
	"net"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// readRedis looks for each setting where KEDA's redis triggers do, and in their order.
func (c *converter) readRedis(ctx context.Context, old *oldTrigger) *connection {
	link := newConnection(old)
	link.set("username", old.find("username", inMetadata, inEnv, inAuth))
	link.set("password", old.find("password", inMetadata, inEnv, inAuth))
	if database := old.text("databaseIndex"); database != "0" {
		link.set("databaseIndex", value{text: database})
	}
	if old.Type == "redis-sentinel" {
		for _, key := range []string{"sentinelMaster", "sentinelUsername", "sentinelPassword"} {
			link.set(key, old.find(key, inMetadata, inAuth, inEnv))
		}
	}

	link.redisTLS = isTrue(old.text("enableTLS"))
	if switched := old.find("tls", inAuth); switched.isSet() {
		text := c.see(ctx, switched)
		link.redisTLS = text == "enable"
		if text == "" {
			link.block("Whether Redis takes TLS is in the TriggerAuthentication's tls, whose value cannot be read here.")
		}
	}
	if link.redisTLS {
		link.readCertificates(old)
	}
	link.readRedisAddress(old)
	return link
}

func (link *connection) readRedisAddress(old *oldTrigger) {
	address := old.find("address addresses", inMetadata, inAuth, inEnv)
	var host, port value
	if !address.isSet() {
		host, port = old.find("host hosts", inMetadata, inEnv, inAuth), old.find("port ports", inMetadata, inEnv, inAuth)
	}

	servers := trigger.Split(address.text, ",")
	hosts, ports := trigger.Split(host.text, ","), trigger.Split(port.text, ",")
	if len(hosts) == len(ports) {
		for i := range hosts {
			servers = append(servers, net.JoinHostPort(hosts[i], ports[i]))
		}
	}
	if len(servers) == 0 {
		link.set("address", address)
		link.set("host", host)
		link.set("port", port)
		return
	}
	if old.Type == "redis" {
		servers = servers[:1] // KEDA dials only the first
	}
	scheme := "redis://"
	if link.redisTLS {
		scheme = "rediss://"
	}
	link.set("url", value{text: scheme + strings.Join(servers, ",")})
}

// needsTLSURL reports whether only a URL could ask for TLS, and the address is not one.
func (link *connection) needsTLSURL() bool {
	return link.redisTLS && !link.has("url", "brokerCA", "brokerCert", "brokerInsecure")
}

// writeTLSURL has KEDA put the URL together, as it does any $(NAME) in a variable.
func (c *converter) writeTLSURL(ctx context.Context, t *Trigger, link *connection) {
	if link.has("sentinelMaster") && link.has("port") {
		t.block("TLS needs a rediss:// URL, which lists of hosts and of ports in variables cannot make. %s", nameTheURL)
		return
	}
	var parts []string
	for _, key := range []string{"address", "host", "port"} {
		switch v := c.usable(ctx, t, key, link.values[key]); {
		case v.variable != "":
			parts = append(parts, "$("+v.variable+")")
		case v.text != "":
			parts = append(parts, v.text)
		}
		delete(link.values, key)
	}
	url := "rediss://" + strings.Join(parts, ":")
	link.set("url", value{variable: c.addVariable(ctx, t, "url", Variable{Holds: url, text: url})})
}
