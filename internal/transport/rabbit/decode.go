package rabbit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// maxReply is room for some 200,000 queues or channels.
const maxReply = 64 << 20

// A row is a JSON object of the management API, which callers get as a T.
type row[T any] interface {
	parse() T
}

// getOne reads a resource that is a single object.
func getOne[R row[T], T any](ctx context.Context, c *Client, query string, path ...string) (T, error) {
	var r R
	err := c.get(ctx, query, path, func(body io.Reader) error { return decode(body, &r) })
	return r.parse(), err
}

// getList reads a resource that is a list of objects.
func getList[R row[T], T any](ctx context.Context, c *Client, query string, path ...string) (list []T, err error) {
	var rows []R
	err = c.get(ctx, query, path, func(body io.Reader) error { return decode(body, &rows) })
	for _, r := range rows {
		list = append(list, r.parse())
	}
	return list, err
}

func decode[T any](body io.Reader, into *T) error {
	data, err := io.ReadAll(io.LimitReader(body, maxReply+1))
	if len(data) > maxReply {
		return fmt.Errorf("the management API's reply is over the limit of %d MiB", maxReply>>20)
	}
	// The decoder's own error could quote the reply.
	if err != nil || json.Unmarshal(data, &into) != nil || into == nil {
		return ErrNotAPI
	}
	return nil
}

// optional is a value that counts as absent when it has another JSON type, as
// when Erlang writes an empty object as [] and an unknown number as "unknown".
type optional[T any] struct {
	value T
	ok    bool
}

func (o *optional[T]) UnmarshalJSON(data []byte) error {
	var value T
	if !bytes.Equal(data, []byte("null")) && json.Unmarshal(data, &value) == nil {
		*o = optional[T]{value, true}
	}
	return nil
}

// present records that there was a value, and keeps nothing of it.
type present bool

func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}
