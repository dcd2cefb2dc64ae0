package trigger

import (
	"maps"
	"slices"
	"strings"
)

// Parse reads the metadata of a trigger as KEDA sends it, which is with each
// FromEnv key holding its variable's value. Every error is an [*Error].
func Parse(metadata map[string]string) (Settings, error) {
	f := inTrigger.read(metadata)
	var s Settings
	s.Source, s.JobsPerPod = f.target()
	if f.err != nil {
		return Settings{}, f.err
	}

	s.ConnectionName = f.checkName("connection", f.text("connection"))
	if s.ConnectionName != "" {
		s.Connection = f.besideNamedConnection(s.Source)
	} else {
		s.Connection = f.connection(s.Source).WithDefaults()
	}
	s.Query = f.query(&s.Connection)
	s.PatternBytes = f.patternBytes

	s.ActivationJobs = f.jobs("activationJobs", 0)
	s.ScaleIn = Mode(f.choice("scaleIn"))
	s.ProtectAfter = f.duration("protectAfter", maxJobAge)
	s.ProtectUntil = f.duration("protectUntil", maxJobAge)
	s.ProtectNodes = f.flag("protectNodes")
	s.Smoothing = f.duration("smoothing", maxWindow)
	s.ClearWithin = f.duration("clearWithin", maxWindow)
	s.Query.Ages = s.ProtectAfter > 0 || s.ProtectUntil > 0
	if s.ProtectUntil > 0 && s.ProtectUntil <= s.ProtectAfter {
		f.fail("protectUntil", "must be longer than %s, or no job is ever protected", f.typed("protectAfter"))
	}

	if f.err != nil {
		return Settings{}, f.err
	}
	return s, nil
}

// ParseTarget reads only the source and jobsPerPod, and overlooks faults in
// other keys: KEDA hides the errors of GetMetricSpec, so other calls report them.
func ParseTarget(metadata map[string]string) (SystemName, float64, error) {
	f := pick(metadata, "source", "jobsPerPod")
	if queue := pick(metadata, "queueName"); queue.has("queueName") {
		f.given["queueName"] = field{text: queue.text("queueName")}
	}
	source, jobsPerPod := f.target()
	if f.err != nil {
		return "", 0, f.err
	}
	return source, jobsPerPod, nil
}

// IsOurs reports whether a trigger in a ScaledObject or ScaledJob is meant for busyhold.
func IsOurs(triggerType string, metadata map[string]string) bool {
	if triggerType != "external" && triggerType != "external-push" {
		return false
	}
	return pick(metadata, "source").choice("source") != ""
}

// pick reads only the named keys, in any of their spellings.
func pick(metadata map[string]string, names ...string) *fields {
	picked := map[string]key{}
	for typed := range metadata {
		if k, ok := inTrigger.find(typed); ok && slices.Contains(names, k.canonical()) {
			picked[typed] = k
		}
	}
	f := &fields{given: map[string]field{}}
	for _, typed := range slices.Sorted(maps.Keys(picked)) {
		f.add(picked[typed], typed, metadata[typed])
	}
	return f
}

func (f *fields) target() (source SystemName, jobsPerPod float64) {
	source = SystemName(f.choice("source"))
	f.checkSource(source)
	switch {
	case f.has("jobsPerPod"):
		return source, f.jobs("jobsPerPod", minJobsPerPod)
	case source == Sidekiq:
		return source, 5
	case f.has("queueName"): // a trigger that was moved over keeps KEDA's default
		return source, 20
	default:
		return source, 1
	}
}

// besideNamedConnection reads the little that a trigger may add to a named
// connection. Anything more could send its credentials somewhere else.
func (f *fields) besideNamedConnection(source SystemName) Connection {
	for _, name := range slices.Sorted(maps.Keys(f.given)) {
		if row(name).connection && name != "keyPrefix" && name != "vhost" {
			f.fail(name, "cannot be set beside connection; it belongs in the named connection, in busyhold's config file")
		}
	}
	return Connection{Source: source, KeyPrefix: f.keyPrefix(), Vhost: f.vhost("vhost", f.text("vhost"))}
}

// ParseConnection reads a named connection of the config file, with each key
// that ends in [FileSuffix] holding its file's content. The address decides the
// source. Vhost stays empty unless it is given, so that a trigger may choose it.
func ParseConnection(keys map[string]string) (Connection, error) {
	f := inConfig.read(keys)
	source := Sidekiq
	address := f.oneOf("url", "host", "address")
	scheme, _, isURL := strings.Cut(strings.ToLower(f.text(address)), "://")
	switch {
	case address == "":
		f.fail("url", "is missing")
	case rabbitSchemes[scheme].port != "" && isURL:
		source = RabbitMQ
	case address == "url" && scheme != "redis" && scheme != "rediss":
		f.fail("url", "must start with redis://, rediss://, amqp://, amqps://, http:// or https://")
	}
	f.checkSource(source)
	c := f.connection(source)
	if f.err != nil {
		return Connection{}, f.err
	}
	return c, nil
}

// ConnectionKeys lists the keys that [ParseConnection] takes.
func ConnectionKeys() []string { return inConfig.names() }
