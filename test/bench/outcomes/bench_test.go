//go:build bench

package main

import (
	"encoding/json"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

var seeds = flag.Uint64("seeds", 3, "how many seeds to run")

func TestMain(m *testing.M) { testbed.Main(m) }

// A journal replaces a results file, but only once it has something to put
// there, and then writes at once: a run that is cut short keeps what it had.
type journal[T run | wake] struct {
	name string

	mu    sync.Mutex
	lines []byte
}

func (j *journal[T]) add(t *testing.T, records []T) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, record := range records {
		line, err := json.Marshal(record)
		must(t, err)
		j.lines = append(append(j.lines, line...), '\n')
	}
	must(t, os.MkdirAll(*resultsDir, 0o755))
	must(t, os.WriteFile(filepath.Join(*resultsDir, j.name), j.lines, 0o644))
}

// loadAverage is that of the last five minutes.
func loadAverage(t *testing.T) float64 {
	t.Helper()
	text, err := os.ReadFile("/proc/loadavg")
	must(t, err)
	load, err := strconv.ParseFloat(strings.Fields(string(text))[1], 64)
	must(t, err)
	return load
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}

func seconds(d time.Duration) float64 { return math.Round(1000*d.Seconds()) / 1000 }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
