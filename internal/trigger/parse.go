package trigger

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/prose"
)

// A Parser reads the triggers of a set of job systems. Each of its errors is an [*Error].
type Parser struct {
	systems    []System
	transports []*Transport
	keys       []Key
	byName     map[string]Key // in lower case
}

// NewParser panics if two systems declare a key of one name differently.
func NewParser(systems ...System) *Parser {
	p := &Parser{systems: systems, byName: map[string]Key{}}
	source := sourceKey
	var theirs []Key
	for _, s := range systems {
		source.Choices = append(source.Choices, string(s.Name))
		for _, t := range s.Transports {
			theirs = append(theirs, t.Keys...)
			if !slices.Contains(p.transports, t) {
				p.transports = append(p.transports, t)
			}
		}
		theirs = append(theirs, s.Keys...)
	}
	for _, k := range slices.Concat([]Key{source}, commonKeys, theirs) {
		if earlier := p.key(k.Name); earlier.Name == "" {
			p.keys, p.byName[strings.ToLower(k.Name)] = append(p.keys, k), k
		} else if !reflect.DeepEqual(earlier, k) {
			panic("the trigger key " + k.Name + " has two meanings")
		}
	}
	return p
}

// Keys lists every key, the common ones first.
func (p *Parser) Keys() []Key { return p.keys }

func (p *Parser) key(name string) Key { return p.byName[strings.ToLower(name)] }

// OnlyFor names the systems that take a key, and is empty for a common one.
func (p *Parser) OnlyFor(k Key) []SystemName {
	return p.systemsWhere(func(s System) bool {
		return k.in(s.Keys) || slices.ContainsFunc(s.Transports, func(t *Transport) bool { return k.in(t.Keys) })
	})
}

// SystemsOn names the systems that run on a transport.
func (p *Parser) SystemsOn(t *Transport) []SystemName {
	return p.systemsWhere(func(s System) bool { return slices.Contains(s.Transports, t) })
}

func (p *Parser) systemsWhere(holds func(System) bool) (names []SystemName) {
	for _, s := range p.systems {
		if holds(s) {
			names = append(names, s.Name)
		}
	}
	return names
}

// Parse reads the metadata of a trigger as KEDA sends it, which is with each
// FromEnv key holding its variable's value.
func (p *Parser) Parse(metadata map[string]string) (Settings, error) {
	f := p.read(inTrigger, metadata)
	system, jobsPerPod := f.target(metadata)
	if f.err != nil {
		return Settings{}, f.err
	}

	s := Settings{Source: system.Name, JobsPerPod: jobsPerPod, ConnectionName: f.Name("connection")}
	if s.ConnectionName != "" {
		s.Connection = f.besideNamedConnection()
	} else {
		s.Connection = f.inlineConnection(system)
	}
	s.Connection.Source = system.Name
	s.Query = f.query(system, &s.Connection)
	s.PatternBytes = f.patternBytes

	s.ObserveOnly = f.Flag("observeOnly")
	s.ActivationJobs = f.jobs("activationJobs", 0)
	s.ScaleIn = Mode(f.Choice("scaleIn"))
	s.ProtectAfter = f.Duration("protectAfter", MaxJobAge)
	s.ProtectUntil = f.Duration("protectUntil", MaxJobAge)
	s.ProtectNodes = f.nodeProtection()
	s.Smoothing = f.Duration("smoothing", MaxWindow)
	s.ClearWithin = f.Duration("clearWithin", MaxWindow)
	s.LongestJob = f.Duration("longestJob", MaxJobAge)
	s.MaxWait = f.maxWait(s.Query)
	if s.MaxWait.IsSet() && s.Smoothing+s.ClearWithin > 0 {
		f.Fail("maxWait", "decides how fast to scale out, so remove smoothing and clearWithin")
	}
	if s.ProtectUntil > 0 && s.ProtectUntil < s.LongestJob {
		f.Fail("protectUntil", "must be at least %s, or a job stops counting while it may still run", f.Typed("longestJob"))
	}
	s.Query.Rates = s.MaxWait.IsSet()
	s.Query.Ages = true
	if s.ProtectUntil > 0 && s.ProtectUntil <= s.ProtectAfter {
		f.Fail("protectUntil", "must be longer than %s, or no job is ever protected", f.Typed("protectAfter"))
	}

	if f.err != nil {
		return Settings{}, f.err
	}
	return s, nil
}

func (f *Fields) nodeProtection() NodeProtection {
	const key = "protectNodes"
	if strings.EqualFold(f.Text(key), "auto") {
		return PinLongJobs
	}
	always, ok := ParseBool(f.Text(key))
	if !ok {
		f.Fail(key, "must be auto, true or false")
	}
	if always {
		return PinAlways
	}
	return PinNever
}

// ParseTarget reads only the source and jobsPerPod, and overlooks faults in
// other keys: KEDA hides the errors of GetMetricSpec, so other calls report them.
// It never fails for a trigger that only observes, whose value is 0 against any target.
func (p *Parser) ParseTarget(metadata map[string]string) (SystemName, float64, error) {
	f := p.readOnly(metadata, "source", "jobsPerPod")
	system, jobsPerPod := f.target(metadata)
	switch {
	case f.err == nil:
		return system.Name, jobsPerPod, nil
	case p.Observes(metadata):
		return "observed", 1, nil
	}
	return "", 0, f.err
}

// Observes reports whether a trigger has observeOnly set, whatever else is wrong with it.
func (p *Parser) Observes(metadata map[string]string) bool {
	for typed, value := range metadata {
		if !strings.EqualFold(typed, "observeOnly") {
			continue
		}
		if set, _ := ParseBool(Plain.clean(value)); set {
			return true
		}
	}
	return false
}

// IsOurs reports whether a trigger in a ScaledObject or ScaledJob is meant for busyhold.
func (p *Parser) IsOurs(triggerType string, metadata map[string]string) bool {
	isExternal := triggerType == "external" || triggerType == "external-push"
	return isExternal && p.readOnly(metadata, "source").Choice("source") != ""
}

func (f *Fields) target(metadata map[string]string) (system System, jobsPerPod float64) {
	name := SystemName(f.Choice("source"))
	if name == "" {
		return System{}, 0
	}
	system = f.parser.systems[slices.IndexFunc(f.parser.systems, func(s System) bool { return s.Name == name })]
	f.refuseKeysOfOtherSystems(name)
	if f.Has("jobsPerPod") {
		return system, f.jobs("jobsPerPod", MinJobsPerPod)
	}
	for _, k := range system.Keys {
		if k.JobsPerPod > 0 && f.parser.readOnly(metadata, k.Name).Has(k.Name) {
			return system, k.JobsPerPod
		}
	}
	return system, system.JobsPerPod
}

func (f *Fields) refuseKeysOfOtherSystems(allowed ...SystemName) {
	isAllowed := func(name SystemName) bool { return slices.Contains(allowed, name) }
	for _, name := range slices.Sorted(maps.Keys(f.given)) {
		if only := f.parser.OnlyFor(f.given[name].key); only != nil && !slices.ContainsFunc(only, isAllowed) {
			f.Fail(name, "applies only to source %s", prose.Or(only))
		}
	}
}

// ParseConnection reads a named connection of the config file, with each key
// that ends in [FileSuffix] holding its file's content. It leaves Source, and
// Vhost unless that is given, for the trigger to choose.
func (p *Parser) ParseConnection(keys map[string]string) (Connection, error) {
	f := p.read(inConfig, keys)
	addressKey := f.OneOf(addressKeys...)
	transport := f.chooseTransport(p.transports, addressKey)
	if addressKey == "" {
		f.Fail("url", "is missing")
	} else if transport == nil {
		f.Fail(addressKey, "must start with %s", ListSchemes(p.transports))
	}
	if f.err != nil {
		return Connection{}, f.err
	}
	f.refuseKeysOfOtherSystems(p.SystemsOn(transport)...)
	c := f.connection(transport, addressKey)
	if f.err != nil {
		return Connection{}, f.err
	}
	return c, nil
}

// ConnectionKeys lists the keys that [Parser.ParseConnection] takes.
func (p *Parser) ConnectionKeys() []string { return p.knownKeys(inConfig) }
