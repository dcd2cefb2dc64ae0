package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

func TestRedaction(t *testing.T) {
	for _, tc := range []struct{ password, text, want string }{
		{"long-s3cret", "args:xlong-s3cretx", "args:x***x"},
		{`p@ss "w/d`, `p%40ss+%22w%2Fd p@ss%20%22w%2Fd p%40ss%20%22w%2Fd "p@ss \"w/d"`, `*** *** *** "***"`},
		{"hunter2", "Authorization: Basic YXBwOmh1bnRlcjI=", "Authorization: Basic ***"},
		{"e", "refused 'e' e", "refused '***' ***"},
		{"sentinel", "sentinel-pw", "***"},
		{"password", "wrong password", "wrong password"},
		{"redis", "lookup redis", "lookup redis"},
	} {
		redact := newRedactor(trigger.Connection{
			Address:  trigger.RedisAddress{Servers: "redis:6379", SentinelPassword: trigger.NewSecret("sentinel-pw")},
			Username: "app", Password: trigger.NewSecret(tc.password),
		})
		if got := redact(tc.text); got != tc.want {
			t.Errorf("with the password %q got %q, want %q", tc.password, got, tc.want)
		}
	}
}

// careless puts its error wherever a source can.
type careless struct {
	err      error
	readings []scalers.Reading
}

func (c careless) Close() error { return c.err }

func (c careless) Read(context.Context, []scalers.Query) ([]scalers.Reading, error) {
	if c.readings == nil {
		return nil, c.err
	}
	return c.readings, nil
}

func TestErrorsLoseTheirSecretsAndKeepTheirKind(t *testing.T) {
	leak := fmt.Errorf("hunter2 %w", scalers.ErrUnsuitable)
	s := open(t, "", "source=sidekiq", "url=redis://:hunter2@redis")

	s.inner = careless{err: leak}
	_, readErr := s.Read(t.Context(), nil)
	s.inner = careless{err: leak, readings: []scalers.Reading{{Err: leak}, {Problems: []scalers.Problem{{Message: "hunter2 was refused"}}}}}
	readings, err := s.Read(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}

	for _, err := range []error{readErr, readings[0].Err, s.Close()} {
		if printed := fmt.Sprintf("%v %#v %v", err, err, errors.Unwrap(err)); strings.Contains(printed, "hunter2") {
			t.Errorf("the password is in %s", printed)
		}
		if !errors.Is(err, scalers.ErrUnsuitable) || errors.Is(err, context.Canceled) {
			t.Errorf("%v has changed its kind", err)
		}
	}
	if got := readings[1]; got.Err != nil || got.Problems[0].Message != "*** was refused" {
		t.Errorf("the good reading became %+v", got)
	}
}

func TestTextFromABrokerIsShortAndPrintable(t *testing.T) {
	const password = "long-s3cret"
	s := open(t, "", "source=sidekiq", "url=redis://:"+password+"@redis")
	// The password lies across the place where the text is cut.
	text := "\x1b[2J\n" + strings.Repeat("x", maxText-12) + password + strings.Repeat("y", 10<<20)
	problems := []scalers.Problem{{Kind: scalers.BrokerRefuses, Message: text}}
	s.inner = careless{readings: []scalers.Reading{{Err: errors.New(text), Problems: problems}}}
	readings, err := s.Read(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	got := readings[0]
	for _, shown := range []string{got.Err.Error(), got.Problems[0].Message} {
		if !strings.HasPrefix(shown, `\x1b[2J\nxx`) || !strings.HasSuffix(shown, "xx... (cut short)") || len(shown) > 2*maxText {
			t.Errorf("got %d bytes: %.2000q", len(shown), shown)
		}
	}
	if problems[0].Message != text {
		t.Error("the source's own slice was changed")
	}
}
