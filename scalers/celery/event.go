package celery

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// eventExchange and eventKeys are where workers speak of themselves. The events
// of tasks, which hold their arguments, have other keys and are never received.
const eventExchange = "celeryev"

var eventKeys = []string{"worker.online", "worker.heartbeat", "worker.offline"}

const (
	// A real event has about 300 bytes.
	maxEventSize = 8 << 10
	maxNodeName  = 400
	maxActive    = 1 << 20

	defaultInterval          = 2 * time.Second
	minInterval, maxInterval = 100 * time.Millisecond, 5 * time.Minute
)

type eventType string

const (
	online    eventType = "worker-online"
	heartbeat eventType = "worker-heartbeat"
	offline   eventType = "worker-offline"
)

// A process is how a worker calls itself. Its node is its name, such as celery@host.
type process struct {
	node string
	pid  int
}

// An event is one report from a worker.
type event struct {
	process
	kind eventType
	// active counts the tasks that it runs, and processed those that it has ever started.
	active, processed int
	// interval is how often it beats, and sentAt is in seconds by its own clock.
	interval time.Duration
	sentAt   float64
	// version is Celery's, and stopFault is as in [scalers.Worker].
	version, stopFault string
}

// startsLife is false for a worker that has only reconnected, unless that has never run a task.
func (e event) startsLife() bool { return e.kind == online && e.processed == 0 }

// parseEvent returns false for anything but a worker's report of its tasks, in JSON.
func parseEvent(body []byte) (event, bool) {
	var doc struct {
		Type      eventType `json:"type"`
		Hostname  string    `json:"hostname"`
		PID       uint32    `json:"pid"`
		Active    *uint32   `json:"active"`
		Processed *int64    `json:"processed"`
		Freq      float64   `json:"freq"`
		Timestamp float64   `json:"timestamp"`
		Version   string    `json:"sw_ver"`
	}
	if len(body) > maxEventSize || json.Unmarshal(body, &doc) != nil {
		return event{}, false
	}
	// A heartbeat that Flower has asked for has no counts, and that is not a count of 0.
	hasCounts := doc.Active != nil && doc.Processed != nil && *doc.Processed >= 0
	isReport := doc.Type == online || doc.Type == heartbeat || doc.Type == offline
	if !hasCounts || !isReport || !isNodeName(doc.Hostname) {
		return event{}, false
	}
	e := event{
		process: process{doc.Hostname, int(doc.PID)}, kind: doc.Type, sentAt: doc.Timestamp, version: doc.Version,
		active: int(min(*doc.Active, maxActive)), processed: int(*doc.Processed), interval: defaultInterval,
	}
	if doc.Freq > 0 {
		e.interval = max(minInterval, time.Duration(min(doc.Freq, maxInterval.Seconds())*float64(time.Second)))
	}
	return e, true
}

func isNodeName(name string) bool {
	return name != "" && len(name) <= maxNodeName && !strings.ContainsFunc(name, unicode.IsControl)
}

// parseEnvelope reads an event as Redis carries it: in base64, inside other JSON.
func parseEnvelope(message []byte) (event, bool) {
	var envelope struct {
		Body []byte `json:"body"`
	}
	if json.Unmarshal(message, &envelope) != nil {
		return event{}, false
	}
	e, ok := parseEvent(envelope.Body)
	e.stopFault = stopFaultOnRedis(e.version)
	return e, ok
}

// stopFaultOnRedis goes by Celery's version, since a heartbeat does not give kombu's.
func stopFaultOnRedis(version string) string {
	var major, minor, patch int
	_, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch)
	if err != nil || slices.Compare([]int{major, minor, patch}, []int{5, 3, 4}) >= 0 {
		return ""
	}
	return "Celery before 5.3.4 may use kombu before 5.3.2, which on Redis drops a task that arrives just as the worker stops; upgrade Celery"
}

// parsing returns a handler of messages, which passes on those that are events.
func parsing(parse func([]byte) (event, bool), handle func(event)) func([]byte) {
	return func(message []byte) {
		if e, ok := parse(message); ok {
			handle(e)
		}
	}
}
