package sim

import (
	"cmp"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var traceFiles = flag.String("traces", "", "the `files` to replay, separated by spaces, each with a pod's slots: day.csv:10")

// readTrace makes a workload, with three deploys, of rows that give each job's arrival and duration in seconds.
func readTrace(name string, slots int, rows io.Reader) (workload, error) {
	reader := csv.NewReader(rows)
	reader.FieldsPerRecord = 2
	records, err := reader.ReadAll()
	if err != nil {
		return workload{}, err
	}
	var jobs [][2]float64
	for i, record := range records {
		arrival, badArrival := strconv.ParseFloat(strings.TrimSpace(record[0]), 64)
		duration, badDuration := strconv.ParseFloat(strings.TrimSpace(record[1]), 64)
		switch isHeader := i == 0 && badDuration != nil; {
		case isHeader:
		case badArrival != nil, badDuration != nil, !(duration > 0), math.IsNaN(arrival), math.IsInf(arrival+duration, 0):
			return workload{}, fmt.Errorf("row %d: %q is not an arrival and a duration, in seconds", i+1, record)
		default:
			jobs = append(jobs, [2]float64{arrival, duration})
		}
	}
	if len(jobs) == 0 {
		return workload{}, errors.New("it has no jobs")
	}

	first := slices.MinFunc(jobs, func(a, b [2]float64) int { return cmp.Compare(a[0], b[0]) })[0]
	bySecond, lasts, longest := map[int][]float64{}, 0, 0.0
	for _, job := range jobs {
		second := int(job[0] - first)
		bySecond[second] = append(bySecond[second], job[1])
		lasts, longest = max(lasts, second+1), max(longest, job[1])
	}
	const steps = 5
	return workload{
		name: name, slots: slots, maxPods: 200, longestJob: time.Duration(longest/minute+1) * time.Minute,
		traffic: traffic{lasts, func(second int, _ *rand.Rand) []float64 { return bySecond[second] }, steps},
		deploys: []int{lasts / 4, lasts / 2, lasts * 3 / 4},
	}, nil
}

func tracesToReplay(tb testing.TB) (all []workload) {
	for argument := range strings.FieldsSeq(*traceFiles) {
		path, count, _ := strings.Cut(argument, ":")
		slots, err := strconv.Atoi(count)
		if err != nil || slots < 1 {
			tb.Fatalf("%s: give the slots of a pod after a colon, as in %s:10", argument, path)
		}
		file, err := os.Open(path)
		if err != nil {
			tb.Fatal(err)
		}
		l, err := readTrace(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), slots, file)
		if err := errors.Join(err, file.Close()); err != nil {
			tb.Fatalf("%s: %v", path, err)
		}
		all = append(all, l)
	}
	return all
}

func TestATraceIsReplayedAsItWasSaved(t *testing.T) {
	for name, rows := range map[string]string{
		"plain":                        "arrival,duration\n0,40\n0.5,2.5\n90,10\n",
		"by a spreadsheet, and sorted": "\ufeffArrival, Duration\r\n1700000090, 10\r\n1700000000, 40\r\n1700000000.5, 2.5\r\n",
	} {
		l, err := readTrace(name, 2, strings.NewReader(rows))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if o := play(t, l.scenario(sidekiq, recommended, 1), hooks{}); o.slotSeconds != 52.5 || l.traffic.lasts != 91 {
			t.Errorf("%s: %v s of work arrived in %d s, want 52.5 in 91", name, o.slotSeconds, l.traffic.lasts)
		}
	}
	if _, err := readTrace("", 1, strings.NewReader("0,1\n5,1m\n")); err == nil || !strings.Contains(err.Error(), "row 2") {
		t.Errorf("a duration with a unit: got %v, want an error that names the row", err)
	}
}
