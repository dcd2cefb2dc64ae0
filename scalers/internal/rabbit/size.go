package rabbit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// RabbitMQ builds a whole reply in its memory before it sends any, so giving up on
// a long one spares it nothing. Each list is therefore counted before it is asked for.

const (
	// MaxRows is the most queues, channels, consumers or connections that are listed.
	MaxRows = 50_000

	// The vhost's queues are counted again after so long without a list, or after a refusal.
	recountAfter        = time.Minute
	recountRefusedAfter = 15 * time.Second

	countQuery    = "page=1&page_size=1&" + namesQuery
	overviewQuery = "columns=rates_mode,object_totals"
)

// An Overview describes the whole cluster, which is what the broker goes through
// to list the channels or the connections of one vhost.
type Overview struct {
	Channels, Consumers, Connections int
	// CountsDeliveries is false under rates_mode = none, where all [Counters] stay at zero.
	CountsDeliveries bool
}

// Overview reads the cluster's totals. It fails with [ErrTooLarge] if the
// channels, consumers or connections are too many to list.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	o, err := getOne[overviewRow](ctx, c, overviewQuery, "overview")
	if max(o.Channels, o.Consumers, o.Connections) > MaxRows {
		return o, fmt.Errorf("%w: the cluster has %d channels, %d consumers and %d connections", errManyRows, o.Channels, o.Consumers, o.Connections)
	}
	return o, err
}

// listQueues asks for the list only if the vhost has lately been seen to be small enough.
func (c *Client) listQueues(ctx context.Context, query string) ([]Queue, error) {
	current, err := c.vhostSize.verdict()
	if !current {
		err = c.countQueues(ctx)
		c.vhostSize.record(err)
	}
	if err != nil {
		return nil, err
	}
	queues, err := getList[queueRow](ctx, c, query, "queues", c.vhost)
	c.vhostSize.record(err)
	return queues, err
}

func (c *Client) countQueues(ctx context.Context) error {
	count, err := getOne[pageRow](ctx, c, countQuery, "queues", c.vhost)
	if count > MaxRows {
		return fmt.Errorf("%w: the vhost has %d queues", errManyRows, count)
	}
	return err
}

// A sizeCheck remembers whether a list was within the limits.
type sizeCheck struct {
	mu       sync.Mutex
	tooLarge error
	until    time.Time
}

// record takes the outcome of a request, which says nothing of the size if it failed for another reason.
func (s *sizeCheck) record(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		s.tooLarge, s.until = nil, time.Now().Add(recountAfter)
	case errors.Is(err, ErrTooLarge):
		s.tooLarge, s.until = err, time.Now().Add(recountRefusedAfter)
	}
}

func (s *sizeCheck) verdict() (current bool, tooLarge error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.until), s.tooLarge
}

type pageRow struct {
	Total optional[int] `json:"total_count"`
}

func (r pageRow) parse(string) (int, error) {
	if !r.Total.ok {
		return 0, ErrNotAPI
	}
	return r.Total.value, nil
}

type overviewRow struct {
	RatesMode optional[string] `json:"rates_mode"`
	Totals    optional[struct {
		Channels    int `json:"channels"`
		Consumers   int `json:"consumers"`
		Connections int `json:"connections"`
	}] `json:"object_totals"`
}

func (r overviewRow) parse(string) (Overview, error) {
	if !r.Totals.ok {
		return Overview{}, ErrNotAPI
	}
	totals := r.Totals.value
	return Overview{totals.Channels, totals.Consumers, totals.Connections, r.RatesMode.value != "none"}, nil
}
