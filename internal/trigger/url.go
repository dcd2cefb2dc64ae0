package trigger

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// A brokerURL is a URL cut into its parts. net/url will not do: it refuses a
// list of Sentinels, and its errors quote the password.
type brokerURL struct {
	scheme             string
	username, password string
	// hasPassword tells "name:@" from "name@".
	hasPassword bool
	hosts       string
	// path is still escaped, since %2F in a vhost is not a separator.
	path, query string
}

func (f *fields) url(name string) brokerURL {
	scheme, rest, ok := strings.Cut(f.text(name), "://")
	if !ok {
		return brokerURL{}
	}
	u := brokerURL{scheme: strings.ToLower(scheme), hosts: rest}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		if strings.Contains(rest[end:], "@") {
			// Read on, and part of a password would be taken for the host and shown.
			f.fail(name, "has an @ after a /, ? or #; %s", escapeAdvice)
			return u
		}
		u.hosts = rest[:end]
		rest, _, _ = strings.Cut(rest[end:], "#")
		u.path, u.query, _ = strings.Cut(rest, "?")
	}
	if at := strings.LastIndex(u.hosts, "@"); at >= 0 {
		u.username, u.password, u.hasPassword = strings.Cut(u.hosts[:at], ":")
		u.username, u.password = f.unescape(name, u.username), f.unescape(name, u.password)
		u.hosts = u.hosts[at+1:]
	}
	return u
}

const escapeAdvice = "percent-encode special characters, or use the password key, which needs no escaping"

func (f *fields) unescape(name, escaped string) string {
	text, err := url.PathUnescape(escaped)
	if err != nil {
		f.fail(name, "has a %% that is not followed by two hex digits; %s", escapeAdvice)
	}
	return text
}

var hostname = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,253}$`)

// hostPort gives the one spelling of host, host:port or [IPv6]:port.
func (f *fields) hostPort(name, text, defaultPort string) string {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	}
	host = strings.ToLower(host)
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		host = ip.String()
	} else if !hostname.MatchString(host) {
		f.fail(name, "has no valid host name or IP address")
	}
	if port == "" {
		port = defaultPort
	}
	return net.JoinHostPort(host, f.port(name, port))
}

func (f *fields) port(name, text string) string {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		f.fail(name, "has a port that is not a number from 1 to 65535")
	}
	return strconv.FormatUint(port, 10)
}
