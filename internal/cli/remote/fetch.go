// Package remote asks a running busyhold what it knows: at a URL, or at each
// of its replicas through the API server's pod proxy.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/busyhold/busyhold/internal/status"
)

const (
	// timeout is for one request, so a replica that hangs delays the others' answers by no more.
	timeout  = 10 * time.Second
	maxReply = 64 << 20
)

var errNotStatus = errors.New("the reply is not busyhold's status")

// A Filter narrows a report. An empty field matches everything.
type Filter struct{ Namespace, Name string }

// A Server is one busyhold, reached directly.
type Server struct{ root url.URL }

// NewServer takes the address of --http-listen, with or without http:// and /status.
func NewServer(address string) (*Server, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		// The address is not repeated, since it may hold a password.
		return nil, errors.New("not an HTTP address such as http://127.0.0.1:8080")
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/status")
	return &Server{root: *u}, nil
}

// Report returns what the server knows.
func (s *Server) Report(ctx context.Context, f Filter) (status.Report, error) {
	return askServer(ctx, s, statusPage, f)
}

// Histories returns what the server remembers.
func (s *Server) Histories(ctx context.Context, f Filter) (status.Histories, error) {
	return askServer(ctx, s, historyPage, f)
}

func askServer[T any](ctx context.Context, s *Server, p page[T], f Filter) (T, error) {
	reply, err := p.fetch(ctx, http.DefaultTransport, s.root, f)
	if err != nil {
		return reply, fmt.Errorf("asking %s: %w; check that busyhold runs, and that this is its HTTP port (8080), not the one for gRPC",
			s.root.Host, err)
	}
	return reply, nil
}

// A page is a route of busyhold's HTTP port.
type page[T any] struct {
	path string
	// now is the time in a reply, which tells it from any other JSON.
	now func(T) time.Time
}

var (
	statusPage  = page[status.Report]{"status", func(r status.Report) time.Time { return r.Now }}
	historyPage = page[status.Histories]{"history", func(h status.Histories) time.Time { return h.Now }}
)

func (p page[T]) fetch(ctx context.Context, transport http.RoundTripper, root url.URL, f Filter) (reply T, err error) {
	from := root.JoinPath(p.path)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	from.RawQuery = url.Values{"namespace": {f.Namespace}, "name": {f.Name}}.Encode()
	body, err := get(ctx, transport, from.String())
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return reply, fmt.Errorf("no answer within %s", timeout)
	case err != nil:
		return reply, err
	case json.Unmarshal(body, &reply) != nil || p.now(reply).IsZero():
		return reply, errNotStatus
	}
	return reply, nil
}

func get(ctx context.Context, transport http.RoundTripper, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return nil, err
	}
	// Kubernetes' transport would hand the user's token to wherever a pod redirects it.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Transport: transport, CheckRedirect: noRedirects}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxReply:
		return nil, fmt.Errorf("the reply is over %d MiB, so ask for one namespace or name", maxReply>>20)
	case response.StatusCode == http.StatusOK:
		return body, nil
	}
	var refusal metav1.Status
	if json.Unmarshal(body, &refusal) == nil && refusal.Kind == "Status" {
		return nil, &apierrors.StatusError{ErrStatus: refusal}
	}
	return nil, fmt.Errorf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
}
