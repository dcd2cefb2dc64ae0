package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A workersURL is a variable of the worker that is seen to hold a broker's URL.
type workersURL struct {
	variable string
	trigger.Connection
}

func (c *converter) workersURLs(ctx context.Context) (urls []workersURL) {
	if c.Pod == nil {
		return nil
	}
	for _, name := range c.Pod.VariableNames(ctx) {
		link := &connection{values: map[string]value{"url": {variable: name}}}
		resolved, ok := c.resolve(ctx, link)
		// Any web address would pass for a management API.
		if ok && !strings.HasPrefix(resolved.String(), "http") {
			urls = append(urls, workersURL{name, resolved})
		}
	}
	return urls
}

// useWorkersURL takes a variable that is seen to lead to the same broker, if that saves adding one.
func (c *converter) useWorkersURL(ctx context.Context, link *connection, source trigger.SystemName) {
	var needsVariable, writtenSecret, outOfReach bool
	for _, key := range slices.Concat(addressKeys, loginKeys) {
		v := link.values[key]
		needsVariable = needsVariable || !v.atHand() || link.needsTLSURL()
		writtenSecret = writtenSecret || v.isWrittenSecret(key)
		outOfReach = outOfReach || v.elsewhere != ""
	}
	noOtherWay := outOfReach || link.needsAMQP(source) || needsVariable && c.Observe
	isWorthIt := noOtherWay || (needsVariable || writtenSecret) && !link.overHTTP
	old, seen := c.resolve(ctx, link)
	if !isWorthIt || !seen || len(link.obstacles) > 0 {
		return
	}
	broker := old
	broker.KeyPrefix = "" // which no URL holds
	urls := slices.DeleteFunc(c.workersURLs(ctx), func(u workersURL) bool { return c.place(u.Connection) != c.place(broker) })
	i := slices.IndexFunc(urls, func(u workersURL) bool { return sameLogin(old, u.Connection) })
	if i < 0 && noOtherWay {
		if i = slices.IndexFunc(urls, func(u workersURL) bool { return u.Password.Reveal() != "" }); i >= 0 {
			link.note(fmt.Sprintf("busyhold logs in as the worker does, with %s, and not as KEDA did. That user needs the rights in docs/connections.md.", urls[i].variable))
		}
	}
	if i >= 0 {
		c.useURL(ctx, link, urls[i].variable)
		link.drop("username", "password", "databaseIndex", "vhost")
	}
}

// sameLogin takes a password that cannot be read for the one that the worker has for that user.
func sameLogin(old, workers trigger.Connection) bool {
	if old.Password.Reveal() == unseen {
		return old.Username == workers.Username && workers.Password.Reveal() != ""
	}
	return old.Username == workers.Username && old.Password == workers.Password
}

// useNamedURL takes the variable that the user named, and leaves to it whatever is not at hand.
func (c *converter) useNamedURL(ctx context.Context, link *connection) {
	loginAtHand := link.values["username"].atHand() && link.values["password"].atHand()
	if !loginAtHand || link.overHTTP {
		link.drop(loginKeys...)
	}
	c.useURL(ctx, link, c.URLVariable)
	for _, obstacle := range link.obstacles {
		link.note(fmt.Sprintf("%s It connects with %s instead.", obstacle, c.URLVariable))
	}
	link.obstacles = nil
}

func (c *converter) useURL(ctx context.Context, link *connection, variable string) {
	url := value{variable: variable}
	staysOnHTTP := strings.HasPrefix(strings.ToLower(c.see(ctx, url)), "http")
	if link.overHTTP && !staysOnHTTP {
		c.keepManagementURL(ctx, link, url)
		link.overHTTP = false
	}
	link.drop(addressKeys...)
	link.set("url", url)
}

// fromWorker makes the trigger of a workload that has none of KEDA's to go by.
func (c *converter) fromWorker(ctx context.Context, source trigger.SystemName) *Trigger {
	t := &Trigger{Source: source, Keys: map[string]string{"source": string(source)}}
	variable := cmp.Or(c.URLVariable, c.brokerVariable(ctx, source))
	if variable == "" {
		t.block("The manifests do not show which broker the worker uses. %s", nameTheURL)
		return t
	}
	if c.URLVariable == "" {
		t.note("The broker is taken from %s. If the application chooses another, name its variable with --url-from-env.", variable)
	}
	t.set("url"+fromEnv, variable)
	scheme, _, _ := strings.Cut(strings.ToLower(c.see(ctx, value{variable: variable})), "://")
	if scheme == "sentinel" && c.SentinelMaster == "" {
		t.block("%s leads to Sentinels, and the manifests do not show their master_name. Give it with init --sentinel-master.", variable)
	}
	if source == trigger.RabbitMQ || strings.Contains(scheme, "amqp") {
		t.noteRabbitMQsNeeds(&connection{})
	}
	return t
}

// brokerVariable returns the variable that the job system itself reads, or else the only one that leads to a RabbitMQ.
func (c *converter) brokerVariable(ctx context.Context, source trigger.SystemName) string {
	var usual []string
	switch source {
	case trigger.Sidekiq:
		usual = []string{cmp.Or(c.see(ctx, value{variable: "REDIS_PROVIDER"}), "REDIS_URL")}
	case trigger.Celery:
		onCommandLine := podspec.CeleryBrokerVariable(*cmp.Or(c.Pod.EnvContainer(), &c.Pod.Spec.Containers[0]))
		usual = []string{onCommandLine, "CELERY_BROKER_URL"}
	default:
	}
	names := c.Pod.VariableNames(ctx)
	if i := slices.IndexFunc(usual, func(name string) bool { return slices.Contains(names, name) }); i >= 0 {
		return usual[i]
	}
	// A Redis may as well be a cache.
	brokers := slices.DeleteFunc(c.workersURLs(ctx), func(u workersURL) bool { return u.Vhost == "" })
	if len(brokers) != 1 || source == trigger.Sidekiq {
		return ""
	}
	return brokers[0].variable
}
