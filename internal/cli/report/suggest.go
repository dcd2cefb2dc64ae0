package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/busyhold/busyhold/internal/podspec"
	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
)

// A Suggestion is a setting that the figures call for.
type Suggestion struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
	Why     string `json:"why"`
}

// suggest never lowers a limit, since a week may lack the month's longest job.
func suggest(w *Workload) []Suggestion {
	all := []Suggestion{}
	add := func(setting, value, why string, args ...any) {
		all = append(all, Suggestion{setting, value, fmt.Sprintf(why, args...)})
	}

	longestJob, seen := w.fittingLongestJob(), w.Jobs.Longest
	switch {
	case longestJob == 0 && seen != status.Age{}:
		add("longestJob", "unknown", "the longest job was not seen from start to end, so go by what you know of it")
	case longestJob <= seconds(w.LongestJobSeconds):
	case w.Jobs.Interrupted > 0:
		add("longestJob", setting(longestJob), "or far more: a job ran for %s, but how long the interrupted ones take is unknown", seen)
	default:
		add("longestJob", setting(longestJob), "a job ran for %s, and this leaves a margin", seen)
	}
	grace := longestJob
	if w.HasTimeout {
		grace += podspec.RequeueTime
	}
	if w.PodsSeen && longestJob > 0 && seconds(w.GraceSeconds) < grace {
		add("terminationGracePeriodSeconds", wholeSeconds(grace), "for a job of %s to finish", prose.Span(longestJob))
	}
	if w.PodsSeen && w.HasTimeout && seconds(w.FinishSeconds) < longestJob {
		add("sidekiq -t", wholeSeconds(longestJob), "for Sidekiq to wait that long")
	}

	if w.MaxWaitSeconds == 0 && w.Waits.LongestSeconds > 0 {
		add("maxWait", setting(w.fittingMaxWait()), "if the waits of up to %s were acceptable", span(w.Waits.LongestSeconds))
	}
	if most := int64(w.MaxReplicas); most > 0 && w.Waits.MostNeeded > most {
		add("maxReplicaCount", strconv.FormatInt(w.Waits.MostNeeded, 10), "late jobs called for that many pods, and %d are allowed", most)
	}
	if killed := w.Jobs.InterruptedByCause[status.OOMKill]; killed > 0 {
		add("resources.limits.memory", "more", "running out of memory interrupted %s", count(killed, "job"))
	}
	return all
}

// fittingLongestJob is the present setting, unless a job may have outlasted it. It goes by the upper
// bound of the job's length, and is 0 without one: a setting that is too low lets scale-in lose jobs.
func (w *Workload) fittingLongestJob() time.Duration {
	set, seen := seconds(w.LongestJobSeconds), w.Jobs.Longest
	switch hasNoEnd := seen.Unbounded || w.Jobs.LongestUnfinished || seen.AtMost() > trigger.MaxJobAge; {
	case hasNoEnd && seen.AtLeast() > set:
		return 0
	case hasNoEnd, seen.AtMost() <= set:
		return set
	}
	return min(roundUp(seen.AtMost()*3/2), trigger.MaxJobAge)
}

func (w *Workload) fittingMaxWait() time.Duration {
	return min(roundUp(seconds(w.Waits.LongestSeconds)), trigger.MaxWindow)
}

// initCommand returns the command that writes the suggested times into the workload's manifests, and ends a trial.
func (w *Workload) initCommand() string {
	var longestJob, maxWait string
	for _, s := range w.Suggestions {
		switch s.Setting {
		case "longestJob", "terminationGracePeriodSeconds", "sidekiq -t":
			if fitting := w.fittingLongestJob(); fitting > 0 {
				longestJob = " --longest-job " + setting(fitting)
			}
		case "maxWait":
			maxWait = " --max-wait " + s.Value
		}
	}
	if nothingToDo := longestJob+maxWait == "" && !w.ObserveOnly; nothingToDo || w.Pods == nil {
		return ""
	}
	return fmt.Sprintf("busyhold init -n %s %s%s%s", w.Namespace, w.Name, longestJob, maxWait)
}

// roundUp returns a time that a person would choose.
func roundUp(d time.Duration) time.Duration {
	for _, minutes := range []int{1, 2, 5, 10, 15, 20, 30, 45} {
		if round := time.Duration(minutes) * time.Minute; d <= round {
			return round
		}
	}
	return (d + time.Hour - 1).Truncate(time.Hour)
}

// setting writes a time as a trigger takes it, without the units that are zero: 5m, not 5m0s.
func setting(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

func wholeSeconds(d time.Duration) string { return fmt.Sprintf("%.0f", d.Seconds()) }
