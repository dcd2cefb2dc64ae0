package sidekiq

import (
	"cmp"
	"encoding/json"
	"time"
)

// A record is what busyhold reads of a job, or of an entry of a work hash, or of the summary of either.
type record struct {
	Queue      string      `json:"queue"`
	EnqueuedAt json.Number `json:"enqueued_at"`
	RunAt      json.Number `json:"run_at"`
	Payload    string      `json:"payload"`
	// SummarizedLength is how long it was in Redis, and 0 if this is all of it.
	SummarizedLength uint32 `json:"summarized_length"`

	length int // in Redis
}

// parseRecord leaves empty whatever is missing or malformed.
func parseRecord(text string) (r record) {
	_ = json.Unmarshal([]byte(text), &r)
	r.length = cmp.Or(int(r.SummarizedLength), len(text))
	return r
}

// enqueued returns when the job was enqueued by its producer's clock, or zero if unknown.
func (r record) enqueued() time.Time {
	// It is in seconds before Sidekiq 8, and in milliseconds since. Neither is plausible as the other.
	const year2001, year2286 = 1e9, 1e10
	at, _ := r.EnqueuedAt.Float64()
	if at > year2286 {
		at /= 1000
	}
	if at > year2001 && at < year2286 {
		return time.UnixMicro(int64(at * 1e6))
	}
	return time.Time{}
}

// destination returns the queue of a scheduled job. A member that is not a job has none.
func destination(member string) (queue string, ok bool) {
	var job struct {
		Queue string `json:"queue"`
	}
	err := json.Unmarshal([]byte(member), &job)
	return cmp.Or(job.Queue, "default"), err == nil
}

// classOf takes nothing from a job but its class, or the one that Active Job has wrapped.
func classOf(payload string) string {
	const longest = 128
	var doc struct {
		Class   string `json:"class"`
		Wrapped string `json:"wrapped"`
	}
	// The class is only for the record, so a job whose payload is missing or odd has none.
	_ = json.Unmarshal([]byte(payload), &doc)
	if class := cmp.Or(doc.Wrapped, doc.Class); len(class) <= longest {
		return class
	}
	return ""
}
