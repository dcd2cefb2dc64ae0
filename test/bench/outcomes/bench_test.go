//go:build bench

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/busyhold/busyhold/test/testbed"
)

var seeds = flag.Uint64("seeds", 3, "how many seeds to run")

func TestMain(m *testing.M) { testbed.Main(m) }

var saving sync.Mutex

// save puts records in place of the outdated ones in a results file, so that a
// run which is cut short or covers one workload loses nothing.
func save[T run | wake](t *testing.T, name string, records []T, outdated func(T) bool) {
	t.Helper()
	saving.Lock()
	defer saving.Unlock()
	path := filepath.Join(*resultsDir, name)
	earlier, err := readRecords[T](path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	var lines bytes.Buffer
	for _, record := range append(slices.DeleteFunc(earlier, outdated), records...) {
		must(t, json.NewEncoder(&lines).Encode(record))
	}
	must(t, os.MkdirAll(*resultsDir, 0o755))
	must(t, os.WriteFile(path, lines.Bytes(), 0o644))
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
