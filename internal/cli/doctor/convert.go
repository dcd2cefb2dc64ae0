package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/jobsystem"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A conversion rewrites one of KEDA's triggers as busyhold's. It copies only keys that it
// knows, and never a secret, since its result is printed.
type conversion struct {
	from *queueTrigger
	// oldKeys is KEDA's metadata, with the TriggerAuthentication added as FromEnv keys.
	oldKeys map[string]string
	// keys is the metadata of the busyhold trigger.
	keys   map[string]string
	advice []string
	// newVariables says what each variable that the worker still lacks must hold.
	newVariables map[string]string
}

// connectionKeys maps KEDA's keys to busyhold's, for those that have a FromEnv form.
var connectionKeys = map[string]string{
	"username": "username", "password": "password", "ca": "brokerCA", "cert": "brokerCert", "key": "brokerKey",
	"sentinelMaster": "sentinelMaster", "sentinelUsername": "sentinelUsername", "sentinelPassword": "sentinelPassword",
	"vhostName": "vhost", "databaseIndex": "databaseIndex",
	"address": "address", "addresses": "addresses", "host": "host", "hosts": "hosts", "port": "port", "ports": "ports",
}

func (c *conversion) takeParameter(p authParameter, variable string) {
	if p.Parameter == "tls" {
		c.oldKeys["enableTLS"] = "true"
	}
	if _, known := connectionKeys[p.Parameter]; !known || c.get(p.Parameter)+c.get(p.Parameter+fromEnv) != "" {
		return
	}
	if variable == "" {
		variable = c.newVariable(p.Parameter, "what the TriggerAuthentication has for "+p.Parameter)
	}
	c.oldKeys[p.Parameter+fromEnv] = variable
}

func (c *conversion) get(key string) string { return strings.TrimSpace(c.oldKeys[key]) }

func (c *conversion) newVariable(key, holding string) string {
	if key == "host" && c.from.source == jobsystem.RabbitMQ {
		key = "url"
	}
	name := map[trigger.SystemName]string{jobsystem.Sidekiq: "REDIS_", jobsystem.RabbitMQ: "RABBITMQ_"}[c.from.source] + strings.ToUpper(key)
	c.newVariables[name] = holding
	return name
}

func (c *conversion) convert() {
	for old, key := range connectionKeys {
		if old == "host" && c.from.source == jobsystem.RabbitMQ {
			key = "url"
		}
		value, variable := c.get(old), c.get(old+fromEnv)
		secret := strings.Contains(strings.ToLower(old), "password") || old == "key" || strings.ContainsAny(value, "@?")
		// What is not a variable's name may be a secret, written in its place.
		badVariable := variable != "" && !variableName.MatchString(variable)
		switch {
		case value != "" && !secret:
			c.keys[key] = value
		case value != "", badVariable:
			c.keys[key+fromEnv] = c.newVariable(old, "what is now written in "+old)
		case variable != "":
			c.keys[key+fromEnv] = variable
		}
	}
	if c.from.source == jobsystem.Sidekiq {
		c.convertRedis()
	} else {
		c.convertRabbitMQ()
	}
	for _, name := range slices.Sorted(maps.Keys(c.newVariables)) {
		if slices.Contains(slices.Collect(maps.Values(c.keys)), name) {
			c.advice = append(c.advice, fmt.Sprintf("Give the worker a variable %s, holding %s.", name, c.newVariables[name]))
		}
	}
	c.keys["scalerAddress"], c.keys["source"] = usualAddress, string(c.from.source)
	maps.DeleteFunc(c.keys, func(_, value string) bool { return value == "" })
}

// takeAddress removes the keys that give the broker's address, and reports whether there were any.
func (c *conversion) takeAddress() (found bool) {
	for _, key := range []string{"address", "addresses", "host", "hosts", "port", "ports"} {
		found = found || c.keys[key]+c.keys[key+fromEnv] != ""
		delete(c.keys, key)
		delete(c.keys, key+fromEnv)
	}
	return found
}

func (c *conversion) convertRedis() {
	prefix, queue, _ := strings.Cut(":"+c.get("listName"), ":queue:")
	if strings.ContainsAny(queue, ", *") {
		c.keys["listName"] = c.get("listName") // queues would split or refuse it
	} else {
		c.keys["queues"], c.keys["keyPrefix"] = queue, strings.TrimPrefix(prefix, ":")
	}
	c.keys["jobsPerPod"], c.keys["activationJobs"] = cmp.Or(c.get("listLength"), "5"), c.get("activationListLength")

	tls, scheme := isTrue(c.get("enableTLS")), "redis://"
	if tls {
		scheme = "rediss://"
		if isTrue(c.get("unsafeSsl")) {
			c.insecure()
		}
	}
	address := cmp.Or(c.keys["address"], c.keys["addresses"])
	if host, port := c.keys["host"], c.keys["port"]; host != "" && port != "" && !strings.Contains(host+port, ",") {
		address = net.JoinHostPort(host, port)
	}
	old := maps.Clone(c.keys)
	switch found := c.takeAddress(); {
	case address != "":
		c.keys["url"] = scheme + strings.ReplaceAll(address, " ", "")
	case !found || tls:
		// Only a URL can ask for TLS, and one cannot be put together from variables.
		c.keys["url"+fromEnv] = c.newVariable("url", "the "+scheme+" URL of Redis")
	default:
		c.keys = old
	}
}

func (c *conversion) insecure() {
	c.keys["brokerInsecure"] = "true"
	delete(c.keys, "brokerCA"+fromEnv)
}

func (c *conversion) convertRabbitMQ() {
	if c.keys["url"]+c.keys["url"+fromEnv] == "" {
		c.keys["url"+fromEnv] = c.newVariable("url", "the URL of RabbitMQ")
	}
	plainText := strings.HasPrefix(c.keys["url"], "amqp:") || strings.HasPrefix(c.keys["url"], "http:")
	if isTrue(c.get("unsafeSsl")) && !plainText {
		c.insecure()
	}
	switch name := c.get("queueName"); {
	case isTrue(c.get("useRegex")):
		// KEDA's pattern matches any part of a name in any case, and these keys keep that meaning.
		c.keys["queueName"], c.keys["useRegex"] = name, "true"
	case strings.ContainsAny(name, ", "):
		c.keys["queueName"] = name
	default:
		c.keys["queues"] = name
	}
	c.keys["timeout"] = c.get("timeout")
	if c.from.isRate() {
		c.advice = append(c.advice, "Set its jobsPerPod to the messages that one pod works on at once.")
		c.keys["jobsPerPod"] = "1"
	} else {
		c.keys["jobsPerPod"], c.keys["activationJobs"] = cmp.Or(c.get("value"), c.get("queueLength"), "20"), c.get("activationValue")
	}
	if operation := c.get("operation"); operation == "avg" || operation == "max" {
		c.advice = append(c.advice, "It adds the queues up: for max give each a trigger, and for avg multiply jobsPerPod by their number.")
	}
	if isTrue(c.get("excludeUnacknowledged")) {
		c.advice = append(c.advice, "It counts unacknowledged messages too, so raise jobsPerPod if the workers prefetch.")
	}
	if !strings.HasPrefix(c.keys["url"], "http") && c.get("protocol") != "http" {
		c.advice = append(c.advice, "With an AMQP URL it also needs the management API, on port 15672 or at managementUrl.")
	}
}

// plainScalar matches text that needs no quotes in YAML. It takes six characters
// or more, which rules out "false", "null" and their like.
var plainScalar = regexp.MustCompile(`^[A-Za-z][\w./:-]{4,}\w$`)

func (c *conversion) yaml(forJob bool) string {
	var b strings.Builder
	if forJob {
		b.WriteString("- type: external\n")
	} else {
		b.WriteString("- type: external-push\n")
	}
	if c.from.Name != "" && !c.from.isRate() {
		fmt.Fprintf(&b, "  name: %s\n", quote(c.from.Name))
	}
	b.WriteString("  metadata:\n")
	// Keys that are not listed go where the "" is.
	order := []string{"scalerAddress", "source", "url", "url" + fromEnv, "", "queues", "listName", "queueName", "useRegex", "jobsPerPod", "activationJobs", "scaleIn"}
	rank := func(key string) int {
		if i := slices.Index(order, key); i >= 0 {
			return i
		}
		return slices.Index(order, "")
	}
	byRank := func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(c.keys), byRank) {
		fmt.Fprintf(&b, "    %s: %s\n", key, quote(c.keys[key]))
	}
	return b.String()
}

func quote(text string) string {
	if plainScalar.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
