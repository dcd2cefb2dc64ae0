// Package checkpoint is the stored form of what busyhold remembers of a workload:
// JSON in gzip, with no credential and no job's arguments. It does no I/O and reads no clock.
//
// A field may be added within a version, but none is renamed or changes its meaning.
package checkpoint

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/busyhold/busyhold/internal/policy"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/history"
	"github.com/busyhold/busyhold/internal/status/record"
)

const (
	version = 1
	// maxSize bounds the stored bytes, and maxText the JSON in them.
	maxSize, maxText = 32 << 10, 512 << 10
)

// ErrNewer means that a later release of busyhold wrote the checkpoint.
var ErrNewer = errors.New("it is from a newer version of busyhold")

// A Checkpoint is what one replica leaves for the next.
type Checkpoint struct {
	History  status.History `json:"history"`
	Lessons  record.Lessons `json:"lessons,omitzero"`
	Triggers []Trigger      `json:"triggers,omitempty"`
}

// A Trigger is what was learned from one of the workload's triggers.
type Trigger struct {
	// Broker stands for the source and the broker's address, and Index tells apart the triggers that share those.
	Broker  string         `json:"broker"`
	Index   int            `json:"index"`
	Learned policy.Learned `json:"learned"`
}

type header struct {
	Version int `json:"version"`
}

// Encode returns the bytes to store. To stay within the limit it leaves out triggers, from the first, and then the record's entries.
func (c Checkpoint) Encode() ([]byte, error) {
	for {
		text, err := json.Marshal(struct {
			header
			Checkpoint
		}{header{version}, c})
		if err != nil {
			return nil, err
		}
		switch data := compress(text); {
		case len(text) <= maxText && len(data) <= maxSize:
			return data, nil
		case len(c.Triggers) > 0:
			c.Triggers = c.Triggers[1:]
		case len(c.History.Stopped) > 0:
			c.History.Stopped = c.History.Stopped[1:]
		default:
			return nil, errTooLarge
		}
	}
}

var errTooLarge = fmt.Errorf("it is over %d KiB, or %d KiB uncompressed", maxSize>>10, maxText>>10)

func compress(text []byte) []byte {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, _ = w.Write(text) // a buffer never fails
	_ = w.Close()
	return data.Bytes()
}

// Decode opens stored bytes, which it does not trust.
func Decode(data []byte, now time.Time) (Checkpoint, error) {
	text, err := decompress(data)
	if err != nil {
		return Checkpoint{}, err
	}
	var h header
	switch err := json.Unmarshal(text, &h); {
	case err != nil:
		return Checkpoint{}, err
	case h.Version > version:
		return Checkpoint{}, ErrNewer
	case h.Version != version:
		return Checkpoint{}, errors.New("it has no version")
	}

	var c Checkpoint
	if err := cmp.Or(json.Unmarshal(text, &c), history.Check(c.History.Periods, now), check(&c.History)); err != nil {
		return Checkpoint{}, err
	}
	for i := range c.Triggers {
		c.Triggers[i].Learned = c.Triggers[i].Learned.Plausible()
	}
	return c, nil
}

func decompress(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("it is not gzip: %w", err)
	}
	text, err := io.ReadAll(io.LimitReader(r, maxText+1))
	if len(data) > maxSize || len(text) > maxText {
		return nil, errTooLarge
	}
	return text, err
}

// check looks at all of a history but its periods.
func check(h *status.History) error {
	s := h.Setup
	times := []float64{s.LongestJobSeconds, s.MaxWaitSeconds, s.GraceSeconds, s.FinishSeconds}
	if slices.Min(times) < 0 || slices.Max(times) > status.MaxSeconds || s.MaxReplicas < 0 || !h.OldestRunning.IsPossible() {
		return errors.New("a setting or an age is out of range")
	}
	for _, j := range h.Stopped {
		isKnown := slices.Contains(status.Outcomes(), j.Outcome) && slices.Contains(status.StopCauses(), j.Cause)
		// The report prints these two without quotes.
		isPrintable := !strings.ContainsFunc(j.Pod+j.Evidence, unicode.IsControl)
		if !isKnown || !isPrintable || j.Count < 0 || !j.Age.IsPossible() {
			return errors.New("an entry of the record is impossible")
		}
	}
	return nil
}
