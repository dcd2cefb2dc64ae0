package report

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/busyhold/busyhold/internal/status"
	"github.com/busyhold/busyhold/internal/status/prose"
)

const (
	minuteLayout = "2 Jan 15:04"
	// negligible is about what an edit to the trigger leaves uncovered.
	negligible = 5 * time.Second
)

func (w *Workload) headline() string {
	name := status.WorkloadName(w.Namespace, w.Name)
	covered := span(w.CoveredSeconds)
	if w.Pods == nil {
		return fmt.Sprintf("%s was watched for %s.", name, covered)
	}
	return fmt.Sprintf("%s used %s in %s, and %s.", name, podTime(w.Pods.PodHours), span(w.Pods.SeenSeconds), verdict(w.Jobs))
}

func verdict(jobs Jobs) string {
	switch {
	case jobs.Interrupted > 0 && jobs.Unknown > 0:
		return fmt.Sprintf("%d to %d jobs were interrupted", jobs.Interrupted, jobs.Interrupted+jobs.Unknown)
	case jobs.Interrupted == 1:
		return "1 job was interrupted"
	case jobs.Interrupted > 1:
		return fmt.Sprintf("%d jobs were interrupted", jobs.Interrupted)
	case jobs.Unknown > 0:
		return "no job is known to have been interrupted"
	}
	return "no job was seen to be interrupted"
}

// period says what the figures cover, and how that differs from what was asked for.
func (w *Workload) period(now time.Time, since time.Duration) string {
	text := fmt.Sprintf("%s to %s UTC.", w.From.Format(minuteLayout), w.To.Format(minuteLayout))
	if missing := w.length() - seconds(w.CoveredSeconds); missing > negligible {
		text += fmt.Sprintf(" The figures leave out %s of it, when busyhold was not watching or could not read the broker.", prose.Span(missing))
	}
	if longest := w.longestGap(); longest.length() >= time.Minute {
		text += fmt.Sprintf(" The longest gap is %s from %s.", prose.Span(longest.length()), longest.From.Format(minuteLayout))
	}
	if ago := now.Sub(w.To); ago > time.Minute {
		text += fmt.Sprintf(" Nothing is known of the %s since.", prose.Span(ago))
	}
	switch age := now.Sub(w.From); {
	case since == 0:
	case age < since-time.Minute:
		text += fmt.Sprintf(" Of the %s asked for, nothing earlier is remembered.", prose.Span(since))
	case age > since+time.Minute:
		text += fmt.Sprintf(" That is more than the %s asked for, since older figures are kept in longer steps.", prose.Span(since))
	}
	return text
}

func (w *Workload) longestGap() (longest Stretch) {
	for _, gap := range w.Gaps {
		if gap.length() > longest.length() {
			longest = gap
		}
	}
	return longest
}

func (w *Workload) pods() string {
	p := w.Pods
	switch {
	case p == nil:
		return "Not known, and nor are interruptions, because busyhold has not seen this workload's pods. That takes a ScaledObject, access to Kubernetes, and a few seconds."
	case p.PodHours == 0:
		return "None ran."
	}
	text := fmt.Sprintf("%s on average and %d at most. They were busy for %s of their time.", figure(p.Mean), p.Most, percent(p.BusyShare))
	if unseen := w.CoveredSeconds - p.SeenSeconds; seconds(unseen) > negligible {
		text += fmt.Sprintf(" The pods could not be seen for another %s.", span(unseen))
	}
	return text
}

func (w *Workload) estimate() string {
	e := w.Estimate
	size, unit := podUnit(max(e.AskedPodHours, e.RanPodHours))
	text := fmt.Sprintf("busyhold only observed for %s, in which %s %s ran. It would have asked for %s",
		span(e.Seconds), figure(e.RanPodHours/size), unit, figure(e.AskedPodHours/size))
	switch change := e.AskedPodHours/e.RanPodHours - 1; {
	case e.RanPodHours == 0, change == 0:
	case change < 0:
		text += ", which is " + percent(-change) + " less"
	default:
		text += ", which is " + percent(change) + " more"
		if w.Jobs.InterruptedByCause[status.ScaleIn] > 0 {
			text += ", in part to keep the pods that were removed in mid-job"
		}
	}
	return text + ". This is an estimate, with the same limits and cooldowns. It leaves out the time that pods take to stop, and with other pods the jobs would have run at other times."
}

func (w *Workload) waits() string {
	waits := w.Waits
	text := "No job was seen to wait for a second or more."
	if waits.LongestSeconds > 0 {
		text = fmt.Sprintf("The longest was %s.", span(waits.LongestSeconds))
	}
	limit := "maxWait"
	switch {
	case w.MaxWaitVaries:
		limit = "its queue's maxWait"
	case w.MaxWaitSeconds > 0:
		limit = fmt.Sprintf("maxWait (%s)", span(w.MaxWaitSeconds))
	}
	switch {
	case waits.WithMaxWaitSeconds == 0:
		return text + " No maxWait was set."
	case waits.LateSeconds == 0:
		text += fmt.Sprintf(" No job was seen to wait beyond %s", limit)
	default:
		text += fmt.Sprintf(" Some job was waiting beyond %s for %s, or %s of the time",
			limit, span(waits.LateSeconds), percent(ratio(waits.LateSeconds, waits.WithMaxWaitSeconds)))
	}
	if waits.WithMaxWaitSeconds < w.CoveredSeconds {
		text += fmt.Sprintf(", in the %s for which one was set", span(waits.WithMaxWaitSeconds))
	}
	return text + "."
}

func (w *Workload) longestJob() string {
	seen := w.Jobs.Longest
	if seen == (status.Age{}) {
		return "None was seen to run for a second or more."
	}
	against := func(limit float64) string {
		switch {
		case seen.AtLeast() > seconds(limit):
			return "is over"
		case seen.Unbounded || seen.AtMost() > seconds(limit) || w.Jobs.LongestUnfinished:
			return "may be over"
		}
		return "is within"
	}
	text := w.Jobs.longestInWords()
	if w.LongestJobSeconds > 0 {
		text += fmt.Sprintf(" That %s longestJob (%s).", against(w.LongestJobSeconds), span(w.LongestJobSeconds))
	}
	switch {
	case !w.PodsSeen:
		return text
	case w.FinishSeconds < w.GraceSeconds:
		return text + fmt.Sprintf(" It %s the %s that a stopping worker gives it, in a grace period of %s.",
			against(w.FinishSeconds), span(w.FinishSeconds), span(w.GraceSeconds))
	}
	return text + fmt.Sprintf(" It %s the grace period (%s).", against(w.GraceSeconds), span(w.GraceSeconds))
}

func (j Jobs) longestInWords() string {
	text := "It ran for " + j.Longest.String()
	switch {
	case j.Longest.Unbounded:
		return "Unknown, since a job could not be dated. One ran for " + span(j.Longest.AtLeastSeconds) + " or more."
	case !j.Longest.IsExact():
		text += " (the workers' reports date it no more exactly)"
	}
	if j.LongestUnfinished {
		text += ", and has not been seen to finish"
	}
	return text + "."
}

func (j Jobs) interruptions() string {
	var causes []string
	for _, cause := range status.StopCauses() {
		if n := j.InterruptedByCause[cause]; n > 0 {
			causes = append(causes, fmt.Sprintf("%d by %s", n, cause.InWords()))
		}
	}
	text := "None."
	if j.Interrupted > 0 {
		text = fmt.Sprintf("%s: %s.", count(j.Interrupted, "job"), prose.And(causes))
	}
	if j.Finished > 0 {
		text += fmt.Sprintf(" %s finished on pods that were stopping.", count(j.Finished, "job"))
	}
	if j.Unknown > 0 {
		text += fmt.Sprintf(" The outcome of %s is unknown, as it is for any that ends just as its pod stops.", count(j.Unknown, "job"))
	}
	return text
}

func span[N int64 | float64](n N) string {
	if n == 0 {
		return "0s"
	}
	return prose.Span(seconds(n))
}

func count(n int64, noun string) string { return prose.Count(int(n), noun) }

func podTime(podHours float64) string {
	size, unit := podUnit(podHours)
	return figure(podHours/size) + " " + unit
}

// podUnit returns the unit that suits an amount, and its size in hours.
func podUnit(podHours float64) (size float64, name string) {
	if podHours > 0 && podHours < 2 {
		return time.Minute.Hours(), "pod-minutes"
	}
	return 1, "pod-hours"
}

// figure gives two significant digits, or all of a larger number's.
func figure(f float64) string {
	switch {
	case f >= 10:
		return fmt.Sprintf("%.0f", f)
	case f > 0 && f < 0.01:
		return "under 0.01"
	}
	return strconv.FormatFloat(f, 'g', 2, 64)
}

// percent does not round a little to nothing, or nearly all to all.
func percent(share float64) string {
	switch whole := math.Round(100 * share); {
	case whole == 0 && share > 0:
		return "under 1%"
	case whole == 100 && share < 1:
		return "over 99%"
	default:
		return fmt.Sprintf("%.0f%%", whole)
	}
}
