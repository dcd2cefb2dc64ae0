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

	s.ConnectionName = f.CheckName("connection", f.Text("connection"))
	if s.ConnectionName != "" {
		s.Connection = f.besideNamedConnection(s.Source)
	} else {
		s.Connection = f.connection(s.Source).WithDefaults()
	}
	s.Query = f.query(&s.Connection)
	s.PatternBytes = f.patternBytes

	s.ActivationJobs = f.jobs("activationJobs", 0)
	s.ScaleIn = Mode(f.Choice("scaleIn"))
	s.ProtectAfter = f.Duration("protectAfter", MaxJobAge)
	s.ProtectUntil = f.Duration("protectUntil", MaxJobAge)
	s.ProtectNodes = f.Flag("protectNodes")
	s.Smoothing = f.Duration("smoothing", MaxWindow)
	s.ClearWithin = f.Duration("clearWithin", MaxWindow)
	s.Query.Ages = s.ProtectAfter > 0 || s.ProtectUntil > 0
	if s.ProtectUntil > 0 && s.ProtectUntil <= s.ProtectAfter {
		f.Fail("protectUntil", "must be longer than %s, or no job is ever protected", f.Typed("protectAfter"))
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
	if queue := pick(metadata, "queueName"); queue.Has("queueName") {
		f.given["queueName"] = field{text: queue.Text("queueName")}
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
	return pick(metadata, "source").Choice("source") != ""
}

// pick reads only the named keys, in any of their spellings.
func pick(metadata map[string]string, names ...string) *Fields {
	picked := map[string]key{}
	for typed := range metadata {
		if k, ok := inTrigger.find(typed); ok && slices.Contains(names, k.canonical()) {
			picked[typed] = k
		}
	}
	f := &Fields{given: map[string]field{}}
	for _, typed := range slices.Sorted(maps.Keys(picked)) {
		f.add(picked[typed], typed, metadata[typed])
	}
	return f
}

func (f *Fields) target() (source SystemName, jobsPerPod float64) {
	source = SystemName(f.Choice("source"))
	f.checkSource(source)
	switch {
	case f.Has("jobsPerPod"):
		return source, f.jobs("jobsPerPod", MinJobsPerPod)
	case source == Sidekiq:
		return source, 5
	case f.Has("queueName"): // a trigger that was moved over keeps KEDA's default
		return source, 20
	default:
		return source, 1
	}
}

// besideNamedConnection reads the little that a trigger may add to a named
// connection. Anything more could send its credentials somewhere else.
func (f *Fields) besideNamedConnection(source SystemName) Connection {
	for _, name := range slices.Sorted(maps.Keys(f.given)) {
		if row(name).connection && name != "keyPrefix" && name != "vhost" {
			f.Fail(name, "cannot be set beside connection; it belongs in the named connection, in busyhold's config file")
		}
	}
	return Connection{Source: source, KeyPrefix: f.KeyPrefix(), Vhost: f.Vhost("vhost", f.Text("vhost"))}
}

// ParseConnection reads a named connection of the config file, with each key
// that ends in [FileSuffix] holding its file's content. The address decides the
// source. Vhost stays empty unless it is given, so that a trigger may choose it.
func ParseConnection(keys map[string]string) (Connection, error) {
	f := inConfig.read(keys)
	source := Sidekiq
	address := f.OneOf("url", "host", "address")
	scheme, _, isURL := strings.Cut(strings.ToLower(f.Text(address)), "://")
	switch {
	case address == "":
		f.Fail("url", "is missing")
	case rabbitSchemes[scheme].port != "" && isURL:
		source = RabbitMQ
	case address == "url" && scheme != "redis" && scheme != "rediss":
		f.Fail("url", "must start with redis://, rediss://, amqp://, amqps://, http:// or https://")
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
