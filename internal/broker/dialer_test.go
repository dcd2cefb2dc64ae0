package broker

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
	"github.com/busyhold/busyhold/server/certstest"
)

// open returns the source for metadata written as key=value.
func open(t *testing.T, namespace string, pairs ...string) *source {
	t.Helper()
	metadata := map[string]string{"queues": "jobs"}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		metadata[key] = value
	}
	settings, err := trigger.Parse(metadata)
	if err != nil {
		t.Fatal(err)
	}
	settings.Connection.Namespace = namespace
	opened, err := Open(settings.Connection)
	if err != nil {
		t.Fatal(err)
	}
	s := opened.(*source)
	inner := s.inner // a test may swap it for a fake
	t.Cleanup(func() { _ = inner.Close() })
	return s
}

// serveHTTP answers every request with 401, over TLS if config is set, and returns its address.
func serveHTTP(t *testing.T, config *tls.Config) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = config; config != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func showing(pair certstest.Pair) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{pair.TLS}}
}

// failure returns the text of whichever error a reading gives.
func failure(t *testing.T, s *source) string {
	t.Helper()
	readings, err := s.Read(t.Context(), []scalers.Query{{Queues: []string{"jobs"}}})
	if err == nil {
		err = readings[0].Err
	}
	if err == nil {
		t.Fatal("the reading worked")
	}
	return err.Error()
}

// reached starts the error of a source that got as far as serveHTTP's 401, and was given no advice.
const reached = "RabbitMQ refused the login"

func TestAShortHostIsDialledInItsNamespaceAndVerifiedByAnyOfItsNames(t *testing.T) {
	ca := certstest.NewCA(t)
	for _, tc := range []struct {
		host   string
		shows  certstest.Pair
		dialed string
		want   string
	}{
		{"rabbit", ca.Issue(t, "rabbit"), "rabbit.shop.svc:443", reached},
		{"rabbit", ca.Issue(t, "rabbit.shop.svc"), "rabbit.shop.svc:443", reached},
		{"rabbit", ca.Issue(t, "*.shop.svc.cluster.local"), "rabbit.shop.svc:443", reached},
		{"rabbit", ca.Issue(t, "rabbit.billing.svc"), "rabbit.shop.svc:443", "for another host"},
		{"rabbit", certstest.NewCA(t).Issue(t, "rabbit"), "rabbit.shop.svc:443", "unknown CA"},
		{"rabbit.data", ca.Issue(t, "rabbit.data"), "rabbit.data:443", reached},
		{"rabbit.data", ca.Issue(t, "rabbit"), "rabbit.data:443", "for another host"},
		{"127.0.0.1", ca.Issue(t, "127.0.0.1"), "127.0.0.1:443", reached},
		{"127.0.0.1", ca.Issue(t, "127.0.0.2", "rabbit"), "127.0.0.1:443", "for another host"},
	} {
		server := serveHTTP(t, showing(tc.shows))
		s := open(t, "shop", "source=rabbitmq", "url=https://"+tc.host, "brokerCA="+ca.Cert)
		s.dialer.dialTCP = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != tc.dialed {
				t.Errorf("dialled %s, want %s", addr, tc.dialed)
			}
			return new(net.Dialer).DialContext(ctx, network, server)
		}
		if got := failure(t, s); !strings.Contains(got, tc.want) {
			t.Errorf("%s with a certificate for %v gave %q, want %q", tc.host, tc.shows.TLS.Leaf.DNSNames, got, tc.want)
		}
	}
}

func TestTroubleConnectingNamesTheKeyToSet(t *testing.T) {
	ca, stranger := certstest.NewCA(t), certstest.NewCA(t)
	pair, strange := ca.Issue(t, "127.0.0.1"), stranger.Issue(t)
	asking := func(mode tls.ClientAuthType) string {
		config := showing(pair)
		config.ClientAuth, config.ClientCAs = mode, ca.Pool()
		return serveHTTP(t, config)
	}
	plain, secure, mutual := serveHTTP(t, nil), serveHTTP(t, showing(pair)), asking(tls.RequireAndVerifyClientCert)
	trust := "brokerCA=" + ca.Cert

	for _, tc := range []struct {
		want string
		keys []string
	}{
		{"plain text was sent to a TLS port, " + secure + "; use https:// in url", []string{"url=http://" + secure}},
		{"TLS was sent to a plain-text port, " + plain + "; use http:// in url", []string{"url=https://" + plain}},
		{"the broker's certificate is from an unknown CA; set brokerCA", []string{"url=https://" + secure}},
		{"the broker's certificate is from an unknown CA, not the one in brokerCA", []string{"url=https://" + secure, "brokerCA=" + stranger.Cert}},
		{"the broker asks for a client certificate; set brokerCert and brokerKey", []string{"url=https://" + mutual, trust}},
		{"the broker refused the client certificate", []string{"url=https://" + mutual, trust, "brokerCert=" + strange.Cert, "brokerKey=" + strange.Key}},
		{reached, []string{"url=https://" + mutual, trust, "brokerCert=" + pair.Cert, "brokerKey=" + pair.Key}},
		{reached, []string{"url=https://" + asking(tls.VerifyClientCertIfGiven), trust}},
		{reached, []string{"url=https://" + secure, "brokerInsecure=true"}},
		{reached, []string{"url=http://" + plain}},
		{"the password starts or ends with a space", []string{"url=http://" + plain, "password=hunter2 "}},
	} {
		if got := failure(t, open(t, "", append([]string{"source=rabbitmq", "password=wrong"}, tc.keys...)...)); !strings.HasPrefix(got, tc.want) {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func TestAnAbsentManagementAPINamesThePluginAndTheKeyUntilAReadingHasWorked(t *testing.T) {
	for url, key := range map[string]string{"amqp://rabbit": "set managementUrl", "http://rabbit": "port in url"} {
		s := open(t, "", "source=rabbitmq", "url="+url)
		s.dialer.dialTCP = func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
		}
		if got := failure(t, s); !strings.Contains(got, "rabbitmq_management") || !strings.Contains(got, key) {
			t.Errorf("%s gave %q", url, got)
		}
		s.dialer.hasWorked.Store(true)
		if got := failure(t, s); strings.Contains(got, "plugin") {
			t.Errorf("an outage gave %q", got)
		}
	}
}

func TestAWebServerInPlaceOfRedisIsCalledThat(t *testing.T) {
	got := failure(t, open(t, "", "source=sidekiq", "url=redis://"+serveHTTP(t, nil)))
	if !strings.HasPrefix(got, "check the host and port in url (a web server answered, not Redis") {
		t.Errorf("got %q", got)
	}
}

func TestRefusedRedisLoginNamesTheKeyToSet(t *testing.T) {
	server := miniredis.RunT(t)
	server.RequireAuth("hunter2")
	for want, password := range map[string]string{
		"no password arrived; KEDA never passes on a TriggerAuthentication": "",
		"the password starts or ends with a space":                          "hunter2 ",
	} {
		s := open(t, "", "source=sidekiq", "url=redis://"+server.Addr(), "password="+password)
		if got := failure(t, s); !strings.HasPrefix(got, want) {
			t.Errorf("%q gave %q, want %q", password, got, want)
		}
	}
}

func TestSilenceIsBlamedOnTLSOnlyUntilTheServerHasAnswered(t *testing.T) {
	const addr = "redis:6379"
	for g, want := range map[greeting]string{hungUpOnPlain: "use rediss:// in url", unansweredTLS: "use redis:// in url"} {
		d := open(t, "", "source=sidekiq", "url=redis://"+addr).dialer
		d.recordGreeting(addr, g)
		if got := d.advice(io.EOF); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := d.advice(syscall.ECONNREFUSED); got != "" {
			t.Errorf("another kind of error got %q", got)
		}
		d.recordGreeting(addr, understood)
		d.recordGreeting(addr, g)
		if got := d.advice(io.EOF); got != "" {
			t.Errorf("an outage got %q", got)
		}
	}
}

func TestSilenceIsNotBlamedOnTLSOnceAReadingHasWorked(t *testing.T) {
	s := open(t, "", "source=sidekiq", "url=rediss://a,b", "sentinelMaster=main")
	s.dialer.recordGreeting("b:26379", unansweredTLS) // a answered first, so this handshake was abandoned
	s.dialer.askedForCert.Store(true)
	s.inner = careless{readings: []scalers.Reading{{}}}
	if _, err := s.Read(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	s.inner = careless{err: io.EOF}
	if got := failure(t, s); got != "EOF" {
		t.Errorf("an outage gave %q", got)
	}
}

func TestASentinelAndARedisAreToldApart(t *testing.T) {
	sentinel, err := server.NewServer("127.0.0.1:0") // knows no command
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sentinel.Close)
	for _, source := range []string{"source=sidekiq", "source=celery"} {
		for _, database := range []string{"/0", "/1"} {
			got := failure(t, open(t, "", source, "url=redis://"+sentinel.Addr().String()+database))
			if !strings.HasPrefix(got, "this looks like a Sentinel; set sentinelMaster") {
				t.Errorf("%s on %s gave %q", source, database, got)
			}
		}
		got := failure(t, open(t, "", source, "url=redis://"+miniredis.RunT(t).Addr(), "sentinelMaster=main"))
		if !strings.HasPrefix(got, "this is not a Sentinel") {
			t.Errorf("%s gave %q", source, got)
		}
	}
}

func TestARefusedDefaultLoginNamesTheTriggerAuthentication(t *testing.T) {
	addr := serveHTTP(t, nil)
	for login, want := range map[string]bool{"": true, "app:secret@": false} {
		got := failure(t, open(t, "", "source=rabbitmq", "url=http://"+login+addr))
		if strings.Contains(got, "TriggerAuthentication") != want {
			t.Errorf("the login %q gave %q", login, got)
		}
	}
}

func TestAPathThatIsMoreThanAVhostIsCalledThat(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"reason":"User not authorised to access virtual host"}`, http.StatusUnauthorized)
	}))
	t.Cleanup(api.Close)
	got := failure(t, open(t, "", "source=rabbitmq", "url=amqp://"+api.Listener.Addr().String()+"/shop/messages", "managementUrl="+api.URL))
	if !strings.HasPrefix(got, "all of the URL's path is taken for the vhost") {
		t.Errorf("got %q", got)
	}
}
