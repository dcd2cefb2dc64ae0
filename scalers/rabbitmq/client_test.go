package rabbitmq

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"
)

func TestEachRefusalNamesItsCause(t *testing.T) {
	for fixture, words := range map[string]string{
		"error-401-bad-password": "wrong username or password",
		"error-401-no-tag":       `lacks the "management" tag`,
		"error-no-vhost-access":  `no access to vhost "jobs"`,
	} {
		t.Run(fixture, func(t *testing.T) {
			eachVersion(t, func(r *rig) {
				r.answer(anyURI, http.StatusUnauthorized, r.fixture(fixture))
				r.next(fails(words), named("a"))
			})
		})
	}
}

func TestMissingVhostAndWrongPrefixAreNotAMissingQueue(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.answer("/api/queues", http.StatusNotFound, r.fixture("error-404-vhost-list"))
		r.throughout(3*time.Second, fails(`vhost "jobs" does not exist`), orEmpty("a"))

		r.connect(func(c *Config) { c.ManagementURL += "/wrong" })
		r.throughout(3*time.Second, fails("path prefix"), orEmpty("a"))
		// The broker's file server refuses a path with an escaped slash.
		r.answer("/wrong/api/queues", http.StatusBadRequest, "")
		r.throughout(3*time.Second, fails("path prefix"), orEmpty("a"))
	})
}

func TestPathPrefixIsKept(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.declare(classic, "a")
		r.override("/rabbit/api/", http.StripPrefix("/rabbit", r.routes()).ServeHTTP)
		r.answer("/api/", http.StatusNotFound, "")
		r.connect(func(c *Config) { c.ManagementURL += "/rabbit/" })
		r.next(asleep, named("a"))
	})
}

func TestVhostThatThePathWouldResolveIsRefused(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.connect(func(c *Config) { c.Vhost = "." })
		r.next(fails(`cannot address the name "."`), named("a"))
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	eachVersion(t, func(r *rig) {
		r.override(anyURI, http.RedirectHandler("http://elsewhere/"+password, http.StatusFound).ServeHTTP)
		r.next(fails("redirects"), named("a"))
		if len(r.dialled) != 1 {
			r.Errorf("dialled %v", r.dialled)
		}
	})
}

func TestOnlyTheManagementURLIsDialled(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://proxy:3128")
	eachVersion(t, func(r *rig) {
		if len(r.dialled) != 0 {
			r.Errorf("New dialled %v", r.dialled)
		}
		r.declare(quorum, "a")
		r.within(15*time.Second, asleep, named("a"))
		if len(r.dialled) != 1 {
			r.Errorf("dialled %v", r.dialled)
		}
	})
}

func TestForeignReplyIsAnErrorAndIsNotEchoed(t *testing.T) {
	for name, reply := range map[string]struct {
		status      int
		body, words string
	}{
		"page":       {200, "<html>" + password, "not from RabbitMQ"},
		"null":       {200, "null", "not from RabbitMQ"},
		"object":     {200, `{"` + password + `":1}`, "not from RabbitMQ"},
		"cut short":  {200, `[{"name":"a"`, "not from RabbitMQ"},
		"odd state":  {200, `[{"name":"a","state":"` + password + `"}]`, "not from RabbitMQ"},
		"negative":   {200, `[{"name":"a","messages_ready":-1,"messages_unacknowledged":1}]`, "no counts"},
		"forbidden":  {403, password, "status 403"},
		"no gateway": {502, password, "status 502"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, "4.2.5", func(r *rig) {
				r.answer("/api/queues", reply.status, reply.body)
				r.throughout(3*time.Second, fails(reply.words), orEmpty("a"))
			})
		})
	}
}

func TestReplyThatIsNotHTTPIsNotEchoed(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.override(anyURI, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write([]byte(password + "\r\n"))
			_ = conn.Close()
		})
		r.next(fails("not from RabbitMQ"), named("a"))
	})
}

func TestReadEndsWithItsContext(t *testing.T) {
	withRig(t, "4.2.5", func(r *rig) {
		r.override(anyURI, hang)
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(time.Millisecond, cancel)
		start := time.Now()
		if _, err := r.source.Read(ctx, nil); !errors.Is(err, context.Canceled) || time.Since(start) != time.Millisecond {
			r.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
