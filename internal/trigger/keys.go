package trigger

//go:generate go test -run TestReferenceIsCurrent -update

// A key is one row of the table from which both the parser and docs/trigger.md are made.
type key struct {
	name string
	// sameAs names the key that this one is another spelling of.
	sameAs string
	// only is the one source that takes the key, or empty for both.
	only SystemName
	// connection keys say how to reach the broker. They have a FromEnv form in
	// a trigger, and a File form in the config file.
	connection bool
	holds      Content
	// preset is read in place of a missing value.
	preset string
	// choices lists the values that the key takes, if they are few.
	choices []string
	// refusal is what to do instead of a value outside choices. With no
	// choices, the key itself is refused.
	refusal string
	doc     string
}

// content says how a value is cleaned and checked before it is parsed.
type Content int

const (
	plain    Content = iota // ends up in logs and labels, so must not be a URL
	FreeText                // URLs and patterns
	password                // spaces are part of it
	PEM
)

// A section is a group of keys under one heading of the reference.
type section struct {
	title, intro string
	keys         []key
}

var sections = []section{
	{
		title: "Broker",
		intro: "A trigger gives `source`, and either `url` or `connection`. [Connections](connections.md) has the forms of URL, TLS and the config file.",
		keys: []key{
			{name: "source", choices: []string{string(Sidekiq), string(RabbitMQ)}, doc: "The kind of broker. Required.",
				refusal: "KEDA's redis and redis-sentinel triggers become sidekiq, and for Redis Cluster or Streams keep KEDA's trigger"},
			{name: "connection", doc: "The name of a connection in the server's config file. Beside it, the only keys of this table that a trigger may set are `keyPrefix` and `vhost`."},
			{name: "url", connection: true, holds: FreeText, doc: "`redis://` or `rediss://` for Sidekiq; `amqp://`, `amqps://`, `http://` or `https://` for RabbitMQ."},
			{name: "username", connection: true, doc: "Overrides the URL's, and needs no escaping."},
			{name: "password", connection: true, holds: password, doc: "Overrides the URL's, and needs no escaping."},
			{name: "brokerCA", connection: true, holds: PEM, doc: "The certificates (PEM) to verify the broker with, in place of the system's roots."},
			{name: "brokerCert", connection: true, holds: PEM, doc: "A client certificate (PEM) to show the broker."},
			{name: "brokerKey", connection: true, holds: PEM, doc: "The private key (PEM, not encrypted) of `brokerCert`."},
			{name: "brokerInsecure", connection: true, preset: "false", doc: "Use TLS without verifying the broker's certificate."},
			{name: "timeout", connection: true, preset: "5s", doc: "How long one reading of the broker may take. As in KEDA, a bare number is milliseconds."},
			{name: "sentinelMaster", only: Sidekiq, connection: true, doc: "The name of the master. With it, the hosts in `url` are Sentinels."},
			{name: "sentinelUsername", only: Sidekiq, connection: true, doc: "The user on the Sentinels."},
			{name: "sentinelPassword", only: Sidekiq, connection: true, holds: password, doc: "The password on the Sentinels."},
			{name: "keyPrefix", only: Sidekiq, connection: true, doc: "The redis-namespace of Sidekiq 6."},
			{name: "vhost", only: RabbitMQ, connection: true, doc: "Overrides the URL's. With neither, it is `/`."},
			{name: "managementUrl", only: RabbitMQ, connection: true, holds: FreeText, doc: "Where the management API is, when `url` is AMQP. Without it: the same host, on port 15672, or 15671 for `amqps://`."},
		},
	},
	{
		title: "Queues",
		intro: "RabbitMQ needs `queues` or `queuePattern`. With neither, Sidekiq reads the queue `default`.",
		keys: []key{
			{name: "queues", doc: "Names, separated by commas or line breaks. A space inside a name is part of it on RabbitMQ, and is refused for Sidekiq."},
			{name: "queuePattern", holds: FreeText, doc: "A [regular expression](https://pkg.go.dev/regexp/syntax) that selects further queues. It must match the whole name: `mail_.*`, not `mail_*`."},
			{name: "excludePattern", holds: FreeText, doc: "Takes queues out of those that the pattern selected. It must match the whole name too."},
			{name: "lookahead", only: Sidekiq, preset: "30s", doc: "Scheduled jobs and retries count as due this long before their time."},
			{name: "missingQueue", only: RabbitMQ, preset: "error", choices: []string{"error", "empty", "wake"}, doc: "What a named queue that does not exist counts as. `wake` is for workers that declare their own queue."},
		},
	},
	{
		title: "Scaling",
		intro: "[Scale-in](scale-in.md) explains the modes and what each protects.",
		keys: []key{
			{name: "jobsPerPod", doc: "The jobs that one pod should account for, which may be a fraction. Without it: 5 for Sidekiq, and 1 for RabbitMQ (KEDA's 20 if the trigger uses `queueName`)."},
			{name: "activationJobs", preset: "0", doc: "This many waiting jobs do not yet wake the workload."},
			{name: "scaleIn", preset: string(Auto), choices: []string{string(Auto), string(Hold), string(IdleFirst), string(LeastBusy)}, doc: "Which pods are kept when the work shrinks."},
			{name: "protectAfter", preset: "off", doc: "A younger job does not protect its pod, so steady short jobs do not block scale-in. For RabbitMQ, the age is the time for which the pod has held messages."},
			{name: "protectUntil", preset: "off", doc: "An older job no longer counts, so a stuck one cannot keep its pod for ever."},
			{name: "protectNodes", preset: "false", doc: "While a pod is busy, ask cluster-autoscaler and Karpenter to leave its node."},
			{name: "smoothing", preset: "off", doc: "Average the backlog over this window before scaling out on it."},
			{name: "clearWithin", preset: "off", doc: "Ask only for the pods that clear the backlog within this time, at the rate at which it is seen to shrink."},
		},
	},
	{
		title: "Keys of KEDA's own triggers",
		intro: "The keys of KEDA's `redis`, `redis-sentinel` and `rabbitmq` triggers work too, so [moving over](moving-over.md) means changing `type` and adding `scalerAddress` and `source`.",
		keys: []key{
			{name: "address", only: Sidekiq, connection: true, doc: "`host:port` in place of `url`, or a list of Sentinels. Setting `brokerCA`, `brokerCert` or `brokerInsecure` turns TLS on."},
			{name: "addresses", sameAs: "address", only: Sidekiq, connection: true},
			{name: "host", connection: true, holds: FreeText, doc: "For Sidekiq, `address` without the ports. For RabbitMQ, the same as `url`."},
			{name: "hosts", sameAs: "host", only: Sidekiq, connection: true},
			{name: "port", only: Sidekiq, connection: true, doc: "One port for all of `host`, or one for each."},
			{name: "ports", sameAs: "port", only: Sidekiq, connection: true},
			{name: "databaseIndex", only: Sidekiq, connection: true, doc: "Overrides the URL's database number."},
			{name: "listName", only: Sidekiq, doc: "The Redis key of one queue: `queue:NAME`, or `PREFIX:queue:NAME`."},
			{name: "listLength", sameAs: "jobsPerPod", only: Sidekiq},
			{name: "activationListLength", sameAs: "activationJobs", only: Sidekiq},
			{name: "vhostName", sameAs: "vhost", only: RabbitMQ, connection: true},
			{name: "queueName", only: RabbitMQ, holds: FreeText, doc: "The name of one queue."},
			{name: "useRegex", only: RabbitMQ, preset: "false", doc: "`queueName` is a regular expression that, as in KEDA, matches any part of a name in any letter case."},
			{name: "value", sameAs: "jobsPerPod", only: RabbitMQ},
			{name: "queueLength", sameAs: "jobsPerPod", only: RabbitMQ},
			{name: "activationValue", sameAs: "activationJobs", only: RabbitMQ},
			{name: "mode", only: RabbitMQ, choices: []string{"QueueLength"},
				refusal: "to scale on a rate too, keep KEDA's rabbitmq trigger beside this one"},
			{name: "operation", only: RabbitMQ, choices: []string{"sum"},
				refusal: "for max, give each queue a trigger of its own; for avg, multiply jobsPerPod by the number of queues"},
			{name: "excludeUnacknowledged", only: RabbitMQ, choices: []string{"false"},
				refusal: "unacknowledged messages are the running jobs that busyhold protects, so remove the key, and raise jobsPerPod if workers prefetch"},
			{name: "protocol", only: RabbitMQ, choices: []string{"auto", "amqp", "http"}, doc: "No effect: the URL's scheme decides."},
			{name: "pageSize", only: RabbitMQ, doc: "No effect: every matching queue is counted."},
			{name: "metricName", doc: "No effect."},
			{name: "tls", refusal: "for TLS to the broker, use a url with rediss://, amqps:// or https://"},
			{name: "ca", refusal: "use brokerCA"},
			{name: "cert", refusal: "use brokerCert"},
			{name: "key", refusal: "use brokerKey"},
			{name: "keyPassword", refusal: "give brokerKey a key that is not encrypted"},
		},
	},
	{
		title: "KEDA's link to busyhold",
		intro: "KEDA reads these itself, and busyhold ignores them. None of them applies to the broker.",
		keys: []key{
			{name: "scalerAddress", holds: FreeText, doc: "The `host:port` of busyhold. Required."},
			{name: "enableTLS", doc: "KEDA speaks TLS to busyhold. Remove it from a trigger on which it meant TLS to Redis, and use `rediss://`."},
			{name: "unsafeSsl", doc: "KEDA does not verify busyhold's certificate. For the broker's, use `brokerInsecure`."},
			{name: "tlsCertFile", doc: "Older versions of KEDA verify busyhold's certificate with this file."},
			{name: "caCert", refusal: forTriggerAuthentication},
			{name: "tlsClientCert", refusal: forTriggerAuthentication},
			{name: "tlsClientKey", refusal: forTriggerAuthentication},
		},
	},
}

const forTriggerAuthentication = "KEDA reads it only from a TriggerAuthentication, so move it there"
