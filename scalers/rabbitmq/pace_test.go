package rabbitmq

import (
	"testing"
	"time"

	"github.com/busyhold/busyhold/scalers"
)

// load polls for a minute, and returns the requests a second and the share of the broker's time.
func (r *rig) load(queries ...scalers.Query) (rate, share float64) {
	r.after(time.Second, queries...)
	r.with(func() { r.requests, r.busy = 0, 0 })
	r.after(time.Minute, queries...)
	r.with(func() { rate, share = float64(r.requests)/60, r.busy.Seconds()/60 })
	return rate, share
}

func each(names []string) (queries []scalers.Query) {
	for _, name := range names {
		queries = append(queries, named(name))
	}
	return queries
}

func fresh(queue string) scalers.Query { return scalers.Query{Queues: []string{queue}, Fresh: true} }

func TestOneTriggerTakesLittleOfALargeBrokersTime(t *testing.T) {
	for name, query := range map[string]scalers.Query{"name": named("crowd-1"), "quorum": named("q"), "pattern": matching("^q$"), "all": matching("")} {
		t.Run(name, func(t *testing.T) {
			eachVersion(t, func(r *rig) {
				r.crowd(1000)
				r.declare(quorum, "q")
				if _, share := r.load(query); share > 0.03 {
					r.Errorf("took %.1f%%", 100*share)
				}
			})
		})
	}
}

func TestThousandTriggersCostATenthOfAskingForEach(t *testing.T) {
	withRig(t, "3.10.8", func(r *rig) {
		queries := each(r.crowd(1000))
		if rate, share := r.load(queries...); rate > 100 || share > 0.1 {
			r.Errorf("sent %.0f requests a second, which took %.1f%%", rate, 100*share)
		}
		r.add("crowd-0", 1, 0)
		r.within(1500*time.Millisecond, shows(1, 0), queries...)
	})
}

func TestFewTriggersStayLiveOnALargeBroker(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		queries := each(r.crowd(2000)[:5])
		r.after(time.Second, queries...)
		for i := range 20 {
			r.add("crowd-0", 0, 1)
			r.next(shows(0, i+1), queries...)
		}
	})
}

func TestLateStatisticsDoNotUndoTheList(t *testing.T) {
	withRig(t, "3.10.8", func(r *rig) {
		r.crowd(1000)
		r.after(15*time.Second, named("crowd-0"))
		r.add("crowd-0", 0, 1)
		r.within(6*time.Second, shows(0, 1), named("crowd-0"))
		r.throughout(30*time.Second, shows(0, 1), named("crowd-0"))
		r.add("crowd-0", 0, -1)
		r.within(25*time.Second, asleep, named("crowd-0"))
	})
}

func TestFreshQueryIsReadAheadOfItsTurn(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.after(2*time.Second, each(r.crowd(1000))...)
		r.add("crowd-0", 0, 1)
		if got, err := r.try(fresh("crowd-0")); err != nil || !shows(0, 1)(got[0]) {
			r.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestPatternFindsANewQueueOnALargeVhost(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.crowd(1000)
		r.declare(classic, "mail-1")
		r.after(15*time.Second, matching("^mail"))
		r.declare(classic, "mail-2")
		r.add("mail-2", 1, 0)
		r.within(7*time.Second, shows(1, 0), matching("^mail"))
	})
}

func TestListStaysFrequentWhereOnlyItHasCounts(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.with(func() { r.noStats = true })
		r.crowd(1000)
		r.declare(quorum, "q")
		r.after(15*time.Second, named("q"))
		r.add("q", 0, 1)
		r.within(publishLag+6*time.Second, shows(0, 1), named("q"))
	})
}

// afterList polls until a list has just been read, so that the next is as far off as it can be.
func (r *rig) afterList(query scalers.Query) {
	r.after(30*time.Second, query)
	list := &r.source.(*source).poller.totals
	for last := list.Started(); list.Started().Equal(last); {
		r.poll(query)
	}
}

func TestManyQueuesAreCountedWithTheNextList(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.crowd(1000)
		query := matching("^crowd")
		r.afterList(query)
		r.add("crowd-3", 0, 1)
		r.within(6*time.Second, shows(0, 1), query)
	})
}

func TestStalledListDoesNotHideANewQueueForLong(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.crowd(1000)
		r.declare(classic, "mail-1")
		query := matching("^mail")
		r.after(20*time.Second, query)
		r.with(func() { r.queues["crowd-7"].stalled = true })
		r.afterList(query)
		r.after(10*time.Second, query)
		r.with(func() { r.queues["crowd-7"].stalled = false })
		r.declare(classic, "mail-2")
		r.add("mail-2", 1, 0)
		r.within(6*time.Second, notAsleep, query)
	})
}

func TestQueueThatIsDownIsNoticedWithTheNextList(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.crowd(1000)
		r.declare(quorum, "q")
		r.afterList(named("q"))
		r.with(func() { r.queues["q"].down = true })
		r.within(6*time.Second, fails("its node may be down"), named("q"))
	})
}

func TestQueriesThatEndedAreForgotten(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.declare(classic, "a")
		r.poll(named("a"), named("typo"), matching("b"))
		r.after(forgetAfter+time.Second, named("a"))
		if c := r.source.(*source).poller.catalog; len(c.queues) != 1 || len(c.selections) != 1 {
			r.Errorf("still holds %v and %v", c.queues, c.selections)
		}
	})
}
