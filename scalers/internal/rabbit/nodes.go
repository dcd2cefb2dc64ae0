package rabbit

import (
	"context"
	"time"
)

// A Node is one of the cluster's, as the node that answers sees it.
type Node struct {
	Name                 string
	Running, Partitioned bool
	// Uptime is zero until it has reported.
	Uptime time.Duration
}

// Nodes lists the cluster's nodes, which takes a user with the monitoring tag.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	return getList[nodeRow](ctx, c, "columns=name,running,uptime,partitions", "nodes")
}

type nodeRow struct {
	Name       string              `json:"name"`
	Running    optional[bool]      `json:"running"`
	UptimeMS   optional[int64]     `json:"uptime"`
	Partitions optional[[]present] `json:"partitions"`
}

func (r nodeRow) parse(vhost string) (Node, error) {
	return Node{
		Name: r.Name, Running: r.Running.value, Partitioned: len(r.Partitions.value) > 0,
		Uptime: time.Duration(r.UptimeMS.value) * time.Millisecond,
	}, checkRow(r.Name, "", vhost)
}
