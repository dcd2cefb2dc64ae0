// Demo runs busyhold over an embedded Redis, plays KEDA and a few Sidekiq
// workers, and shows what busyhold answers as a batch of jobs goes through.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

const (
	jobsPerPod = 2
	pushAfter  = 2 * time.Second
	tick       = 250 * time.Millisecond
)

// batch holds the seconds that each job takes.
var batch = []int{3, 22, 5, 2, 9, 4}

func main() {
	binary := flag.String("busyhold", "bin/busyhold", "the binary to run, from make build")
	flag.Parse()
	if err := run(*binary); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary string) error {
	interrupt, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(interrupt, 55*time.Second)
	defer cancel()

	embedded, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer embedded.Close()
	client := redis.NewClient(&redis.Options{Addr: embedded.Addr()})
	defer client.Close()

	scaler, err := startScaler(ctx, binary, "redis://"+embedded.Addr())
	if err != nil {
		return err
	}
	defer scaler.stop()

	fmt.Printf("busyhold is serving over an embedded Redis. Ask it yourself while this runs:\n\n  %s\n\n", scaler.grpcurl())
	fmt.Printf("%d jobs are about to arrive. Each simulated Sidekiq pod runs %d at a time.\n\n", len(batch), jobsPerPod)
	if err := follow(ctx, scaler, &fleet{redis: client}); interrupt.Err() == nil {
		return err
	}
	return nil
}

// follow scales the fleet as KEDA would, until the batch is done and the fleet is gone.
func follow(ctx context.Context, scaler *scaler, fleet *fleet) error {
	var (
		table  table
		pushed bool
		unseen time.Duration
	)
	start := time.Now()
	for ; ; time.Sleep(tick) {
		now := time.Now()
		if !pushed && now.Sub(start) >= pushAfter {
			if err := fleet.push(ctx, batch); err != nil {
				return err
			}
			pushed = true
		}
		if err := fleet.step(ctx, now); err != nil {
			return err
		}
		value, active, err := scaler.read(ctx)
		if err != nil {
			return err
		}
		r := row{waiting: fleet.waiting, running: fleet.running(), value: value, active: active}
		table.show(now.Sub(start), r)

		switch {
		case active:
			fleet.grow(podsFor(value, active), now)
		case r.running > 0:
			return errors.New("busyhold said inactive while a job was running")
		case pushed && r.waiting == 0:
			fmt.Printf("\nFor %v the queue was empty while jobs ran. Its length alone would have sent the\n"+
				"workers to zero then; busyhold let them go only after the last job.\n\n"+
				"With no cluster here, its value is only the jobs that are reported. On Kubernetes it\n"+
				"also leaves room for every pod that may be busy, and has the idle ones go first.\n", unseen.Round(time.Second))
			return nil
		}
		if r.waiting == 0 && r.running > 0 {
			unseen += time.Since(now) + tick
		}
	}
}

// podsFor is the HPA's formula. KEDA leaves at least one pod while the trigger is active.
func podsFor(value float64, active bool) int {
	if !active {
		return 0
	}
	return max(1, int(math.Ceil(value/jobsPerPod)))
}
