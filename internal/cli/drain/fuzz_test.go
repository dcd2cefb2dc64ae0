package drain

import (
	"strings"
	"testing"
	"testing/fstest"
)

// A job can give its process any name and title.
func FuzzOnlyAQuietTitleLooksDrained(f *testing.F) {
	stat := "7 (a) b) S 1" + strings.Repeat(" 0", 40)
	f.Add("sidekiq 7.3.2 shop [0 of 10 busy] stopping\x00", stat)
	f.Add("sidekiq 8 [99999999999999999999 of 1 busy] stopping", stat)
	f.Add("ruby\x00-I", stat)
	f.Add("sidekiq", ")")
	f.Fuzz(func(t *testing.T, cmdline, stat string) {
		c := Container{proc: fstest.MapFS{"7/cmdline": {Data: []byte(cmdline)}, "7/stat": {Data: []byte(stat)}}}
		p, ok := c.read(7)
		if !ok {
			return
		}
		quiet := strings.Contains(cmdline, "[0") && strings.Contains(cmdline, "stopping")
		for _, w := range workersAmong([]process{p}) {
			if w.busy < 0 || w.drained() && !quiet {
				t.Errorf("%q gave %+v", cmdline, w)
			}
		}
	})
}
