package rabbit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/busyhold/busyhold/internal/panics"
)

const (
	// RequestTimeout is longer than a poll waits, so that a stalled request is not sent again at every poll.
	RequestTimeout = 15 * time.Second
	maxConnections = 8
	// maxErrorBody is how much of a refusal is searched for its reason.
	maxErrorBody = 4 << 10
	maxHeaders   = 64 << 10
)

// A Client calls the management API. It is safe for concurrent use.
type Client struct {
	http                  *http.Client
	vhost, user, password string
	// nodes are the management URLs, and node is the position of the one in use.
	nodes     []string
	node      atomic.Int64
	vhostSize sizeCheck
}

// NewClient returns a client that connects at its first request.
func NewClient(cfg Config) *Client {
	return &Client{
		http: &http.Client{
			Transport: &http.Transport{
				DialContext:            catchingPanics(cfg.Dial),
				MaxResponseHeaderBytes: maxHeaders,
				TLSClientConfig:        cfg.TLS.Clone(),
				TLSHandshakeTimeout:    RequestTimeout,
				MaxConnsPerHost:        maxConnections,
				MaxIdleConnsPerHost:    maxConnections,
				// RabbitMQ closes idle connections after five seconds.
				IdleConnTimeout: 4 * time.Second,
				// Compressing would cost the broker more than it saves.
				DisableCompression: true,
			},
			// A redirect could take the password elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		nodes:    append([]string{cfg.ManagementURL}, cfg.OtherManagementURLs...),
		vhost:    cfg.Vhost,
		user:     cfg.Username,
		password: cfg.Password,
	}
}

// catchingPanics guards a function that net/http calls on a goroutine of its own.
func catchingPanics(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (conn net.Conn, err error) {
		panicked := panics.Catch(func() { conn, err = dial(ctx, network, addr) })
		return conn, cmp.Or(panicked, err)
	}
}

// Close drops the connections that no request is using.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Addressable reports whether a name can be part of a URL's path. RabbitMQ
// resolves "." and ".." there, even when they are escaped.
func Addressable(name string) bool { return name != "" && name != "." && name != ".." }

// get requests the resource under /api that path spells, and hands a successful reply to read.
func (c *Client) get(ctx context.Context, query string, path []string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	resp, err := c.send(ctx, query, path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		// The status says enough if the body is cut off.
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
		return statusError(resp.StatusCode, string(body), c.vhost)
	}
	if age := resp.Header.Get("Age"); age != "" && age != "0" {
		return fmt.Errorf("%w: it comes from a cache; %s", ErrWrongReply, checkProxy)
	}
	body := &replyBody{Reader: resp.Body}
	err = read(body)
	if body.err != nil {
		return networkError(ctx, body.err)
	}
	return err
}

// send asks the node in use. If that is away, the next takes its place, for this request if there is still time.
func (c *Client) send(ctx context.Context, query string, path []string) (*http.Response, error) {
	for tried := 1; ; tried++ {
		node := c.node.Load()
		req, err := c.newRequest(ctx, c.nodes[node], query, path)
		if err != nil {
			return nil, err
		}
		resp, err := c.http.Do(req)
		if err == nil {
			return resp, nil
		}
		c.node.CompareAndSwap(node, (node+1)%int64(len(c.nodes)))
		if tried == len(c.nodes) || ctx.Err() != nil {
			return nil, networkError(ctx, err)
		}
	}
}

func (c *Client) newRequest(ctx context.Context, node, query string, path []string) (*http.Request, error) {
	segments := []string{strings.TrimRight(node, "/"), "api"}
	for _, name := range path {
		if !Addressable(name) {
			return nil, fmt.Errorf("the management API cannot address the name %q", name)
		}
		segments = append(segments, url.PathEscape(name))
	}
	// RabbitMQ ignores the last parameter, which gets past a cache that ignores Cache-Control.
	query = fmt.Sprintf("%s&_=%d", query, time.Now().UnixMilli())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.Join(segments, "/")+"?"+query, nil)
	if err != nil {
		return nil, errors.New("the management URL is not valid")
	}
	req.SetBasicAuth(c.user, c.password)
	req.Header.Set("User-Agent", "busyhold")
	req.Header.Set("Cache-Control", "no-cache")
	return req, nil
}

// A replyBody remembers a failure of the network, which a decoder's error does not tell from bad JSON.
type replyBody struct {
	io.Reader
	err error
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.err = err
	}
	return n, err
}
