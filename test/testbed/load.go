package testbed

import (
	"os"
	"strconv"
	"strings"
	"testing"
)

// LoadAverage is the machine's, over the last five minutes. It says how far a measured time can be trusted.
func LoadAverage(tb testing.TB) float64 {
	tb.Helper()
	text, err := os.ReadFile("/proc/loadavg")
	must(tb, err)
	load, err := strconv.ParseFloat(strings.Fields(string(text))[1], 64)
	must(tb, err)
	return load
}
