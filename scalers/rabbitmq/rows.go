package rabbitmq

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/busyhold/busyhold/scalers"
)

// The query strings of the management API, each with the columns that its row decodes.
const (
	// censusQuery asks no queue anything, so it also lists those that are stalled or down.
	censusQuery = "disable_stats=true&columns=name,type"
	// statsQuery reads the statistics database, which is late.
	statsQuery = "columns=name,type,state,messages_ready,messages_unacknowledged,leader,members,online," +
		"exclusive,policy,operator_policy,arguments"
	// totalsQuery asks the queues themselves.
	totalsQuery = "disable_stats=true&enable_queue_totals=true&" + statsQuery

	channelsQuery = "columns=name,messages_unacknowledged,connection_details," +
		"message_stats.deliver_get,message_stats.get,message_stats.get_empty"
	consumersQuery   = "columns=queue,channel_details,ack_required,prefetch_count"
	connectionsQuery = "columns=name,user_provided_name"
)

// The types of queue.
const (
	classic = "classic"
	quorum  = "quorum"
	stream  = "stream"
)

// loose is a value that is absent when it has another JSON type, as when
// Erlang writes an empty object as [] and an unknown number as "unknown".
type loose[T any] struct {
	value T
	ok    bool
}

func (l *loose[T]) UnmarshalJSON(data []byte) error {
	var value T
	if !bytes.Equal(data, []byte("null")) && json.Unmarshal(data, &value) == nil {
		*l = loose[T]{value, true}
	}
	return nil
}

type queueRow struct {
	Name    string        `json:"name"`
	Type    string        `json:"type"`
	State   loose[string] `json:"state"`
	Ready   loose[uint32] `json:"messages_ready"`
	Unacked loose[uint32] `json:"messages_unacknowledged"`

	Leader  loose[string]   `json:"leader"`
	Members loose[[]string] `json:"members"`
	Online  loose[[]string] `json:"online"`

	Exclusive      loose[bool]   `json:"exclusive"`
	Policy         loose[string] `json:"policy"`
	OperatorPolicy loose[string] `json:"operator_policy"`
	Arguments      loose[struct {
		Expires json.RawMessage `json:"x-expires"`
	}] `json:"arguments"`
}

type counts struct{ ready, unacked int }

func (r queueRow) counts() (counts, bool) {
	return counts{int(r.Ready.value), int(r.Unacked.value)}, r.Ready.ok && r.Unacked.ok
}

var plainWord = regexp.MustCompile(`^[a-z_]{1,20}$`)

// fault says why the row's counts, which a broken queue keeps sending, must not be believed.
func (r queueRow) fault() error {
	if r.Type == stream {
		return fmt.Errorf("a stream %w: its length is what it retains, which acks never lower", scalers.ErrUnsuitable)
	}
	if online, members := len(r.Online.value), len(r.Members.value); r.Type == quorum && members > 0 && online*2 <= members {
		return fmt.Errorf("it has no majority (%d of %d members online)", online, members)
	}
	switch state := r.State.value; {
	case slices.Contains([]string{"", "running", "live", "idle", "flow", "syncing"}, state):
		return nil
	case plainWord.MatchString(state):
		return fmt.Errorf("it is not running (state %q)", state)
	default:
		return errNotAPI
	}
}

// declarable reports whether a passive declare leaves the queue as it is. It
// would renew a classic queue's expiry, which any policy might set.
func (r queueRow) declarable() bool {
	mayExpire := r.Arguments.value.Expires != nil || r.Policy.value != "" || r.OperatorPolicy.value != ""
	return r.Type == quorum || r.Type == classic && !mayExpire && !r.Exclusive.value
}

type channelRow struct {
	Name       string        `json:"name"`
	Unacked    loose[uint32] `json:"messages_unacknowledged"`
	Connection loose[struct {
		Name     loose[string] `json:"name"`
		PeerHost loose[string] `json:"peer_host"`
	}] `json:"connection_details"`
	Stats loose[struct {
		Delivered uint64 `json:"deliver_get"`
		Gets      uint64 `json:"get"`
		EmptyGets uint64 `json:"get_empty"`
	}] `json:"message_stats"`
}

type consumerRow struct {
	Queue struct {
		Name string `json:"name"`
	} `json:"queue"`
	Channel loose[struct {
		Name       loose[string] `json:"name"`
		Connection loose[string] `json:"connection_name"`
		PeerHost   loose[string] `json:"peer_host"`
	}] `json:"channel_details"`
	AckRequired loose[bool]   `json:"ack_required"`
	Prefetch    loose[uint16] `json:"prefetch_count"`
}

type connectionRow struct {
	Name  string        `json:"name"`
	Label loose[string] `json:"user_provided_name"`
}

type userRow struct {
	Tags loose[[]string] `json:"tags"`
}

// monitors reports whether the user is shown the channels of other users.
func (u userRow) monitors() bool {
	return slices.Contains(u.Tags.value, "monitoring") || slices.Contains(u.Tags.value, "administrator")
}

// connectionOf names a channel's connection when the statistics do not yet:
// a channel is called "CONNECTION (NUMBER)".
func connectionOf(channel string) string {
	if i := strings.LastIndex(channel, " ("); i > 0 {
		return channel[:i]
	}
	return channel
}

func (r channelRow) connection() string {
	return cmp.Or(r.Connection.value.Name.value, connectionOf(r.Name))
}

func (r consumerRow) connection() string {
	return cmp.Or(r.Channel.value.Connection.value, connectionOf(r.Channel.value.Name.value))
}
