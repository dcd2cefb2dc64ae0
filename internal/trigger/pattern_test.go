package trigger

import (
	"runtime"
	"strings"
	"testing"
)

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestPatternTakesNoMoreMemoryThanItIsChargedFor(t *testing.T) {
	for _, pattern := range []string{
		`mail_.*`, `q1\pL{900}`, `^\pL{900}$`, `(?i)k{900}`, `(\pL|\pN-){200}`, `(a{0,30}b*){0,30}`,
		strings.Repeat(`\pL`, 200), strings.Repeat(`x{1000}`, 9), strings.Repeat(`(a|bc)?`, 500), strings.Repeat(`(?:a*){0,999}`, 4),
	} {
		for key, extra := range map[string]string{"queuePattern": "", "queueName": "true"} {
			metadata := map[string]string{"source": "rabbitmq", "url": "amqp://rabbit", key: pattern, "useRegex": extra}
			first, err := Parse(metadata)
			if err != nil {
				t.Fatalf("%.20s: %v", pattern, err)
			}
			// Enough copies that the runtime's own few kilobytes do not show.
			kept := make([]Settings, max(20, 2<<20/first.PatternBytes))
			before := liveHeap()
			for i := range kept {
				if kept[i], err = Parse(metadata); err != nil {
					t.Fatalf("%.20s: %v", pattern, err)
				}
			}
			if took := (liveHeap() - before) / len(kept); took > kept[0].PatternBytes {
				t.Errorf("%s %.20s takes %d bytes, and is charged %d", key, pattern, took, kept[0].PatternBytes)
			}
			runtime.KeepAlive(kept)
		}
	}
}

func TestPatternOfManyLargeClassesIsRefused(t *testing.T) {
	_, err := Parse(map[string]string{"source": "sidekiq", "url": "redis://redis", "queuePattern": strings.Repeat(`\pL`, 1000)})
	if err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}
