package rabbit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// The failures that callers tell apart, with [errors.Is].
var (
	// ErrUnreachable wraps the error of the network or of TLS that ended a request.
	ErrUnreachable = errors.New("cannot reach the management API")
	// ErrNoAnswer is a timeout or an unexpected status. Unlike the others, it
	// may be the fault of a single queue rather than of the whole broker.
	ErrNoAnswer = errors.New("the management API gave no answer")
	// ErrOverdue is for a request that its caller could wait for no longer.
	ErrOverdue = fmt.Errorf("%w in time", ErrNoAnswer)

	ErrWrongPassword = errors.New("RabbitMQ refused the login: wrong username or password")
	ErrNoVhost       = errors.New("does not exist")
	ErrNoAccess      = errors.New("the RabbitMQ user has no access")
	ErrOnlyLocalhost = errors.New("the RabbitMQ user may only log in from localhost; create another for busyhold")
	ErrNotFound      = errors.New("the management API answered 404")
	ErrNoStats       = errors.New("RabbitMQ's metrics collector is off")
	ErrTooLarge      = errors.New("the management API's reply is over the limit")
	ErrWrongReply    = errors.New("the management API's reply does not answer the request")
	ErrNotAPI        = errors.New("the reply is not from RabbitMQ's management API; check the management URL's port and path prefix")
)

const checkProxy = "check for a proxy that caches replies, rewrites paths or decodes %2F"

var errBadRequest = fmt.Errorf("%w but status 400", ErrNoAnswer)

// networkError explains why a request got no complete reply.
func networkError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w within %s", ErrNoAnswer, RequestTimeout)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	// net/http has no type for a reply that is not HTTP, and its error quotes that reply.
	if _, ok := errors.AsType[*net.OpError](err); !ok && strings.Contains(err.Error(), "malformed") {
		return ErrNotAPI
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// statusError explains a refusal in our own words, because a body may hold anything.
func statusError(status int, body, vhost string) error {
	switch {
	case status == http.StatusUnauthorized:
		return loginError(body, vhost)
	case status == http.StatusNotFound:
		return ErrNotFound
	case status == http.StatusBadRequest && strings.Contains(body, "Stats in management UI are disabled"):
		return ErrNoStats
	case status == http.StatusBadRequest:
		return errBadRequest
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		return fmt.Errorf("the management URL redirects (status %d), which is not followed; give the final address", status)
	}
	return fmt.Errorf("%w but status %d", ErrNoAnswer, status)
}

// loginError goes by the body, because RabbitMQ answers 401 whatever the user lacks.
func loginError(body, vhost string) error {
	switch {
	case strings.Contains(body, "Not management user"):
		return errors.New(`the RabbitMQ user lacks the "management" tag; give it "monitoring", which also shows the busy pods`)
	case strings.Contains(body, "access virtual host"):
		return fmt.Errorf(`%w to vhost %q; permissions of "^$" there are enough`, ErrNoAccess, vhost)
	case strings.Contains(body, "only log in via localhost"):
		return ErrOnlyLocalhost
	}
	return ErrWrongPassword
}
