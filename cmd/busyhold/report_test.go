package main

import (
	"testing"
	"time"
)

func TestSinceTakesDaysAndRefusesWhatIsNoTimeAgo(t *testing.T) {
	const h = time.Hour
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "12h": 12 * h, "\t2D\n": 48 * h, "1d12h": 36 * h, "0.5d": 12 * h,
		"": 0, "0": 0, "-1h": 0, "-1d": 0, "d": 0, "nand": 0, "1e9d": 0, "1d-1h": 0, "monday": 0,
	} {
		var got age
		if err := got.Set(text); time.Duration(got) != want || (err == nil) != (want > 0) {
			t.Errorf("%q: got %s, %v", text, time.Duration(got), err)
		}
	}
}
