package celery

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestAHeartbeatIsRead(t *testing.T) {
	e, _ := parseEnvelope([]byte(inEnvelope(beatOf("celery@a", 3))))
	expect(t, "event", e, event{process: process{"celery@a", 1}, kind: heartbeat, active: 3, processed: 5, interval: 2 * time.Second, sentAt: 1800000000.5, version: "5.6.3"})
}

func TestOnlyAnOldCeleryOnRedisCanLoseATaskAsItStops(t *testing.T) {
	for version, want := range map[string]bool{"4.4.7": true, "5.2.6": true, "5.3.0rc1": true, "5.3.1": true, "5.3.4": false, "5.10.0": false, "6.0.0": false} {
		beat := strings.Replace(beatOf("celery@a", 0), "5.6.3", version, 1)
		onRedis, _ := parseEnvelope([]byte(inEnvelope(beat)))
		expect(t, version+" on Redis", onRedis.stopFault != "", want)
		onRabbitMQ, _ := parseEvent([]byte(beat))
		expect(t, version+" on RabbitMQ", onRabbitMQ.stopFault, "")
	}
}

func TestOnlyAWorkersReportOfItsTasksIsAnEvent(t *testing.T) {
	beat := beatOf("celery@a", 3)
	for name, body := range map[string]string{
		"asked for by Flower": `{"hostname": "celery@a", "pid": 1, "freq": 5, "type": "worker-heartbeat"}`,
		"null count":          strings.Replace(beat, `"active": 3`, `"active": null`, 1),
		"negative count":      beatOf("celery@a", -1),
		"about a task":        strings.Replace(beat, "worker-heartbeat", "task-started", 1),
		"no name":             beatOf("", 1),
		"escape in its name":  strings.Replace(beat, "celery@a", `celery@\u001b[2J`, 1),
		"endless name":        beatOf(strings.Repeat("a", maxNodeName+1), 1),
		"too long":            beat + strings.Repeat(" ", maxEventSize),
		"pickle":              "\x80\x04\x95\x05\x00}\x94.",
	} {
		_, ok := parseEvent([]byte(body))
		expect(t, name, ok, false)
	}
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte(beatOf("celery@a", 3)), []byte(inEnvelope(beatOf("celery@a", 0))))
	f.Add([]byte(`{"type": "worker-offline", "hostname": "@", "active": 4294967295, "processed": 9223372036854775807, "freq": 1e308}`), []byte(`{"body": 1}`))
	f.Fuzz(func(t *testing.T, bare, enveloped []byte) {
		fleet := newFleet(t)
		for range 3 {
			parsing(parseEvent, fleet.roster.hear)(bare)
			fleet.pass(time.Second)
			parsing(parseEnvelope, fleet.roster.hear)(enveloped)
		}
		for _, w := range fleet.workers() {
			if tasks := running(w); tasks < 0 || tasks > maxActive || len(w.Jobs) > maxDated || len(w.Host) > maxNodeName {
				t.Errorf("out of bounds: %+v", w)
			}
		}
		fleet.pass(forgetAfter + time.Second)
		expect(t, "workers that are never forgotten", len(fleet.workers()), 0)
	})
}

func FuzzRoutes(f *testing.F) {
	f.Add(`", "", "other"]`, "", "celery")
	f.Add(strings.Repeat("x", 5000), `a\`, `say "é", \"`)
	f.Fuzz(func(t *testing.T, arguments, exchange, key string) {
		parseRoute(arguments)
		entry, err := json.Marshal([]string{arguments, exchange, key})
		must(t, err)
		var sent []string // as JSON has it, with any invalid UTF-8 replaced
		must(t, json.Unmarshal(entry, &sent))
		if fits := len(exchange)+len(key) < tailSize/7; fits {
			expect(t, "route", parseRoute(string(keepTail(strings.NewReader(string(entry))))), route{sent[1], sent[2]})
		}
	})
}
