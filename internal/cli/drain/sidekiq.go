package drain

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/status/prose"
)

var (
	// Sidekiq rewrites its title at each heartbeat, as in
	// "sidekiq 7.3.2 shop [2 of 10 busy] stopping". Add-ons append words.
	titlePattern = regexp.MustCompile(`^sidekiq \d\S* (?:.* )?\[(\d+) of \d+ busy\](.*)$`)
	rubyPattern  = regexp.MustCompile(`^(?:ruby|bundler?)[\d.]*$`)
)

// worker is a Sidekiq process.
type worker struct {
	process
	booting  bool // it has no title yet
	busy     int
	stopping bool
	// behindShell means that its parent is a shell, which may not pass SIGTERM on.
	behindShell bool
}

// drained needs both parts of the title. A count of 0 without "stopping" is
// from before the signal, and may be a heartbeat old.
func (w worker) drained() bool { return w.stopping && w.busy == 0 }

func (w worker) state() string {
	switch {
	case w.drained():
		return "is quiet and idle"
	case w.frozen:
		return "is frozen by a stop signal"
	case w.booting:
		return "is still booting"
	case !w.stopping:
		return "has not reported since it was told to be quiet"
	default:
		return "is running " + prose.Count(w.busy, "job")
	}
}

func workersAmong(all []process) []worker {
	byPID := make(map[int]process, len(all))
	for _, p := range all {
		byPID[p.pid] = p
	}
	var workers []worker
	for _, p := range all {
		w, ok := asWorker(p)
		parent := byPID[p.parent]
		// A process that a job forks inherits Sidekiq's title, and never updates it.
		parentWorker, parentIsSidekiq := asWorker(parent)
		forkedByJob := parentIsSidekiq && !parentWorker.booting
		if !ok || forkedByJob {
			continue
		}
		w.behindShell = len(parent.words) > 0 && slices.Contains([]string{"sh", "ash", "dash", "bash"}, path.Base(parent.words[0]))
		workers = append(workers, w)
	}
	// An untitled process that has forked workers is their supervisor.
	supervisors := map[int]bool{}
	for _, w := range workers {
		supervisors[w.parent] = true
	}
	return slices.DeleteFunc(workers, func(w worker) bool { return supervisors[w.pid] })
}

func asWorker(p process) (worker, bool) {
	if m := titlePattern.FindStringSubmatch(strings.Join(p.words, " ")); m != nil {
		busy, err := strconv.Atoi(m[1])
		return worker{process: p, busy: busy, stopping: slices.Contains(strings.Fields(m[2]), "stopping")}, err == nil
	}
	return worker{process: p, booting: true}, program(p.words) == "sidekiq"
}

// program is what a command line runs, looking through Ruby and Bundler.
func program(words []string) string {
	for i := 0; i < len(words); i++ {
		name := path.Base(words[i])
		switch {
		case rubyPattern.MatchString(name):
		case i == 0:
			return name
		case slices.Contains([]string{"-I", "-r", "-C"}, name):
			i++ // Ruby's option takes a value
		case name != "exec" && !strings.HasPrefix(words[i], "-"):
			return name
		}
	}
	return ""
}

// mayStartSidekiq is true of `sh -c "rake db:migrate && sidekiq"` and its like.
func (p process) mayStartSidekiq() bool {
	return slices.ContainsFunc(p.words, func(word string) bool {
		name := path.Base(strings.Trim(word, `;&|,()'"`))
		return name == "sidekiq" || name == "sidekiqswarm"
	})
}
