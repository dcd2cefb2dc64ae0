package convert

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// ParseUnresolved parses metadata whose FromEnv keys still hold the names of
// variables. Each gets its value in shown, or else a stand-in that is valid beside any other key.
func ParseUnresolved(source trigger.SystemName, metadata, shown map[string]string) (trigger.Settings, error) {
	transports := trigger.Lookup(source).Transports
	if len(transports) == 0 {
		transports = trigger.Lookup(trigger.Sidekiq).Transports // any will do, since the error is about the source
	}
	// A URL that is out of sight may lead to any broker that the job system runs on.
	var firstErr error
	for _, transport := range transports {
		settings, err := trigger.Parse(withStandIns(transport, metadata, shown))
		if err == nil {
			return settings, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return trigger.Settings{}, firstErr
}

func withStandIns(transport *trigger.Transport, metadata, shown map[string]string) map[string]string {
	resolved := maps.Clone(metadata)
	for key, name := range metadata {
		base, ok := strings.CutSuffix(key, fromEnv)
		if !ok || name == "" {
			continue
		}
		switch base = strings.ToLower(base); {
		case base == "url", base == "host" && !transport.BareAddresses:
			resolved[key] = transport.StandInURL
		case base == "managementurl":
			resolved[key] = "https://broker"
		case slices.Contains([]string{"brokerca", "brokercert", "brokerkey", "keyprefix"}, base):
			resolved[key] = ""
		case base == "brokerinsecure":
			resolved[key] = "false"
		default:
			resolved[key] = "1000" // valid as a host, port, database, name and timeout
		}
	}
	// A certificate may be written out while its key comes from a variable.
	unknown := func(key string) bool { return metadata[key+fromEnv] != "" && shown[key+fromEnv] == "" }
	if unknown("brokerKey") && metadata["brokerCert"] != "" || unknown("brokerCert") && metadata["brokerKey"] != "" {
		delete(resolved, "brokerCert")
		delete(resolved, "brokerKey")
	}
	maps.Copy(resolved, shown)
	return resolved
}
