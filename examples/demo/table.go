package main

import (
	"fmt"
	"time"
)

// A row is what is true of the jobs, and what busyhold says of them.
type row struct {
	waiting, running int
	value            float64
	active           bool
}

// A table prints each row that differs from the one before.
type table struct{ last *row }

func (t *table) show(elapsed time.Duration, r row) {
	if t.last == nil {
		fmt.Println("             jobs        |       busyhold       | queue length alone")
		fmt.Println(" time  waiting  running  | value  active  pods  | value  active  pods")
	} else if *t.last == r {
		return
	}
	t.last = &r

	fmt.Printf("%4.0fs  %7d  %7d  | %5g  %6t  %4d  | %5d  %6t  %4d%s\n", elapsed.Seconds(), r.waiting, r.running,
		r.value, r.active, podsFor(r.value, r.active), r.waiting, r.waiting > 0, podsFor(float64(r.waiting), r.waiting > 0), r.remark())
}

func (r row) remark() string {
	switch {
	case r.waiting == 0 && r.running > 0:
		return "  <- would interrupt jobs"
	case r.waiting > 0 && !r.active:
		return "  (until busyhold's next poll)"
	case r.waiting == 0 && r.active:
		return "  (until the workers report that they are idle)"
	}
	return ""
}
