package convert

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// nameTheURL is the way out whenever a connection cannot be carried over.
const nameTheURL = "Give the worker a variable with the broker's whole URL, unless it has one, and name that with init --url-from-env."

// A connection is how one of KEDA's triggers reaches its broker, under busyhold's keys.
type connection struct {
	values map[string]value
	// overHTTP means that the URL is that of RabbitMQ's management API.
	onRabbitMQ, overHTTP bool
	// redisTLS is apart from the values, since an address in a variable has no scheme.
	redisTLS bool
	// auth names the TriggerAuthentication, if that could not be read.
	auth string

	notes, obstacles []string
}

var (
	addressKeys = []string{"url", "address", "host", "port"}
	loginKeys   = []string{"username", "password"}
)

func newConnection(old *oldTrigger) *connection {
	link := &connection{values: map[string]value{}}
	old.take("unsafeSsl")
	if old.unreadAuth != nil {
		link.auth = old.AuthenticationRef.Name
		link.block("What %s takes from its authenticationRef cannot be seen: %s.", label(old.index), trigger.Redact(old.unreadAuth.Error()))
	}
	if old.find("filePath", inAuth).isSet() {
		link.block("The ClusterTriggerAuthentication reads a file in KEDA's pod, which busyhold cannot.")
	}
	return link
}

func (link *connection) set(key string, v value) {
	if v.isSet() {
		link.values[key] = v
	}
}

func (link *connection) has(anyOf ...string) bool {
	return slices.ContainsFunc(anyOf, func(key string) bool { return link.values[key].isSet() })
}

func (link *connection) drop(keys ...string) {
	for _, key := range keys {
		delete(link.values, key)
	}
}

func (link *connection) note(text string) { link.notes = append(link.notes, text) }

func (link *connection) block(format string, args ...any) {
	link.obstacles = append(link.obstacles, fmt.Sprintf(format, args...))
}

func (link *connection) readCertificates(old *oldTrigger) {
	if isTrue(old.text("unsafeSsl")) {
		link.set("brokerInsecure", value{text: "true"})
	} else {
		link.set("brokerCA", old.find("ca", inAuth))
	}
	link.set("brokerCert", old.find("Cert cert", inAuth))
	link.set("brokerKey", old.find("key", inAuth))
	if old.find("keyPassword", inAuth).isSet() {
		link.drop("brokerCert", "brokerKey")
		link.block("busyhold takes no keyPassword: the client's key must not be encrypted.")
	}
}

// connect writes the keys by which the trigger reaches the broker.
func (c *converter) connect(ctx context.Context, t *Trigger, old *connection) {
	link := *old
	link.values, link.notes = maps.Clone(old.values), nil
	if c.URLVariable != "" {
		c.useNamedURL(ctx, &link)
	} else {
		c.useWorkersURL(ctx, &link, t.Source)
	}
	t.Notes = slices.Concat(t.Notes, link.notes)

	switch {
	case len(link.obstacles) > 0:
		t.block("%s %s", strings.Join(link.obstacles, " "), nameTheURL)
	case !link.has(addressKeys...):
		t.block("KEDA's trigger gives no address for the broker. %s", nameTheURL)
	case link.needsAMQP(t.Source):
		t.block("Celery's heartbeats come over AMQP, and KEDA's trigger has the URL of the management API. %s", nameTheURL)
	default:
		c.write(ctx, t, &link)
	}
}

func (c *converter) write(ctx context.Context, t *Trigger, link *connection) {
	if link.needsTLSURL() {
		c.writeTLSURL(ctx, t, link)
	}
	for _, key := range slices.Sorted(maps.Keys(link.values)) {
		v := c.usable(ctx, t, key, link.values[key])
		t.set(key, v.text)
		t.set(key+fromEnv, v.variable)
	}
	if link.onRabbitMQ {
		t.noteRabbitMQsNeeds(link)
	}
	if written, ok := c.resolve(ctx, link); ok && link.values["url"].text != "" && slices.ContainsFunc(written.Hosts(), trigger.IsShortHost) {
		t.note("The broker's host has no dot. busyhold looks it up in the workload's namespace, and KEDA did in its own.")
	}
}

// usable returns the value as text or as a variable, which it adds if need be.
func (c *converter) usable(ctx context.Context, t *Trigger, key string, v value) value {
	switch {
	case v.elsewhere != "":
		t.block("The broker's %s is in %s, from which KEDA passes nothing to busyhold. %s", key, v.elsewhere, nameTheURL)
	case v.ref.Name != "":
		return value{variable: c.addVariable(ctx, t, key, Variable{Holds: v.ref.String(), ref: v.ref})}
	case c.HideSecrets && v.isWrittenSecret(key):
		return value{variable: c.addVariable(ctx, t, key, Variable{Holds: "the " + key + " that is now written in the trigger"})}
	}
	return v
}
