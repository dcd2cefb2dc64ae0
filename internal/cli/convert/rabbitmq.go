package convert

import (
	"context"
	"strings"

	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// tokenParameters are those by which KEDA logs in with a token.
var tokenParameters = []string{"oauth2", "oauthTokenURI", "clientID", "clientSecret", "workloadIdentityResource"}

// readRabbitMQ looks for each setting where KEDA's rabbitmq trigger does, and in its order.
func (c *converter) readRabbitMQ(ctx context.Context, old *oldTrigger) *connection {
	link := newConnection(old)
	link.onRabbitMQ = true
	link.set("url", old.find("host", inMetadata, inAuth, inEnv))
	link.set("vhost", old.find("vhostName", inMetadata, inAuth))
	link.set("username", old.find("username", inAuth, inEnv))
	link.set("password", old.find("password", inAuth, inEnv))
	link.set("timeout", old.find("timeout", inMetadata))

	var tokens []string
	for _, name := range tokenParameters {
		if old.find(name, inAuth).isSet() {
			tokens = append(tokens, name)
		}
	}
	if len(tokens) > 0 {
		link.block("busyhold logs in with a password, so it cannot use the TriggerAuthentication's %s.", prose.And(tokens))
	}

	url := strings.ToLower(c.see(ctx, link.values["url"]))
	link.overHTTP = strings.HasPrefix(url, "http") || c.see(ctx, old.find("protocol", inMetadata, inAuth)) == "http"
	if isPlainText := strings.HasPrefix(url, "amqp:") || strings.HasPrefix(url, "http:"); isPlainText {
		return link
	}
	link.readCertificates(old)
	if url == "" && link.has("brokerCA", "brokerCert", "brokerInsecure") {
		link.note("The URL cannot be read here. If it is not amqps:// or https://, remove the keys that start with broker.")
	}
	if certificateAlone := link.has("brokerCert") && !link.has("password") && url != "" && !strings.Contains(url, "@"); certificateAlone {
		link.block("KEDA logs in with its certificate alone, and the management API needs a password too.")
	}
	return link
}

// needsAMQP reports whether the connection leads only to the management API, where there are no heartbeats.
func (link *connection) needsAMQP(source trigger.SystemName) bool {
	return source == trigger.Celery && link.overHTTP
}

// keepManagementURL goes on using the management API that KEDA used, beside an AMQP URL.
func (c *converter) keepManagementURL(ctx context.Context, link *connection, amqpURL value) {
	old, _ := c.resolve(ctx, link)
	next, _ := c.resolve(ctx, &connection{values: map[string]value{"url": amqpURL}})
	was, seen := old.Address.(trigger.RabbitMQAddress)
	implied, _ := next.Address.(trigger.RabbitMQAddress)
	switch {
	case seen && c.shortened(was.ManagementURL, old) == c.shortened(implied.ManagementURL, next):
	case seen && link.values["url"].text != "":
		link.set("managementUrl", value{text: was.ManagementURL})
	default:
		link.note("If the management API is not on port 15672 of the AMQP host (15671 for amqps://), set managementUrl.")
	}
}

func (t *Trigger) noteRabbitMQsNeeds(link *connection) {
	if !link.overHTTP {
		t.note("With an AMQP URL busyhold also needs the management API, on port 15672 or at managementUrl, and a user with the monitoring tag.")
	}
	if t.Source == trigger.RabbitMQ {
		t.note("The consumers have to acknowledge a message when its job is done, which a manifest does not show. If they are Celery's, use init --source celery.")
	}
}
