package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// maxReply is room for some 200,000 queues or channels.
	maxReply = 64 << 20
	// requestTimeout outlasts a Read, so that a stalled request is not sent again at every poll.
	requestTimeout = 15 * time.Second
	maxConnections = 8
)

var (
	errNotFound = errors.New("the management API answered 404")
	// errNoAnswer may be the fault of a single queue, unlike the client's other errors.
	errNoAnswer   = errors.New("the management API gave no answer")
	errBadRequest = fmt.Errorf("%w but status 400", errNoAnswer)
	errNoStats    = errors.New("RabbitMQ's metrics collector is off")
	errNotAPI     = errors.New("the reply is not from RabbitMQ's management API; check the management URL's port and path prefix")
)

// A client calls the management API. It is safe for concurrent use.
type client struct {
	http                        *http.Client
	base, vhost, user, password string
}

func newClient(cfg Config) *client {
	return &client{
		http: &http.Client{
			Transport: &http.Transport{
				DialContext:         cfg.Dial,
				TLSClientConfig:     cfg.TLS.Clone(),
				TLSHandshakeTimeout: requestTimeout,
				MaxConnsPerHost:     maxConnections,
				MaxIdleConnsPerHost: maxConnections,
				// RabbitMQ closes idle connections after five seconds.
				IdleConnTimeout: 4 * time.Second,
				// Compressing would cost the broker more than it saves.
				DisableCompression: true,
			},
			// A redirect could take the password elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		base:     strings.TrimRight(cfg.ManagementURL, "/") + "/api",
		vhost:    cfg.Vhost,
		user:     cfg.Username,
		password: cfg.Password,
	}
}

// addressable reports whether a name survives as a path segment: the broker
// resolves dots, even escaped ones.
func addressable(name string) bool { return name != "" && name != "." && name != ".." }

// get decodes the resource at the path that segments spell.
func get[T any](ctx context.Context, c *client, query string, segments ...string) (T, error) {
	var reply T
	path := []string{c.base}
	for _, segment := range segments {
		if !addressable(segment) {
			return reply, fmt.Errorf("the management API cannot address the name %q", segment)
		}
		path = append(path, url.PathEscape(segment))
	}
	body, err := c.fetch(ctx, strings.Join(path, "/")+"?"+query)
	if err != nil {
		return reply, err
	}
	var decoded *T
	// The decoder's own error could quote the reply.
	if json.Unmarshal(body, &decoded) != nil || decoded == nil {
		return reply, errNotAPI
	}
	return *decoded, nil
}

func (c *client) fetch(ctx context.Context, target string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, errors.New("the management URL is not valid")
	}
	req.SetBasicAuth(c.user, c.password)
	req.Header.Set("User-Agent", "busyhold")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, transportError(ctx, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, transportError(ctx, err)
	case len(body) > maxReply:
		return nil, fmt.Errorf("the management API's reply is over the limit of %d MiB", maxReply>>20)
	case resp.StatusCode != http.StatusOK:
		return nil, c.statusError(resp.StatusCode, body)
	}
	return body, nil
}

func transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w within %s", errNoAnswer, requestTimeout)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	// net/http quotes what it could not parse.
	if _, ok := errors.AsType[*net.OpError](err); !ok && strings.Contains(err.Error(), "malformed") {
		return errNotAPI
	}
	return fmt.Errorf("cannot reach the management API: %w", err)
}

// statusError explains a refusal in our own words, because a body may hold anything.
func (c *client) statusError(status int, body []byte) error {
	says := func(reason string) bool { return strings.Contains(string(body), reason) }
	switch {
	case status == http.StatusUnauthorized && says("Not management user"):
		return errors.New(`the RabbitMQ user lacks the "management" tag; give it "monitoring", which also shows the busy pods`)
	case status == http.StatusUnauthorized && says("access virtual host"):
		return fmt.Errorf(`the RabbitMQ user has no access to vhost %q; permissions of "^$" there are enough`, c.vhost)
	case status == http.StatusUnauthorized && says("only log in via localhost"):
		return errors.New("the RabbitMQ user may only log in from localhost; create another for busyhold")
	case status == http.StatusUnauthorized:
		return errors.New("RabbitMQ refused the login: wrong username or password")
	case status == http.StatusNotFound:
		return errNotFound
	case status == http.StatusBadRequest && says("Stats in management UI are disabled"):
		return errNoStats
	case status == http.StatusBadRequest:
		return errBadRequest
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		return fmt.Errorf("the management URL redirects (status %d), which is not followed; give the final address", status)
	}
	return fmt.Errorf("%w but status %d", errNoAnswer, status)
}

// queues lists the vhost's queues.
func (c *client) queues(ctx context.Context, query string) ([]queueRow, error) {
	rows, err := get[[]queueRow](ctx, c, query, "queues", c.vhost)
	if !errors.Is(err, errNotFound) && !errors.Is(err, errBadRequest) {
		return rows, err
	}
	// A wrong path prefix gives the same 404 as a missing vhost, or 400 if the vhost's name has a slash.
	switch _, probe := get[userRow](ctx, c, "", "whoami"); {
	case errors.Is(probe, errNotFound):
		return nil, errors.New("there is no management API at this URL; check its path prefix")
	case probe == nil && errors.Is(err, errNotFound):
		return nil, fmt.Errorf("vhost %q does not exist", c.vhost)
	default:
		return nil, cmp.Or(probe, err)
	}
}
