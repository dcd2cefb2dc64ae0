package trigger

import (
	"net/url"

	"github.com/busyhold/busyhold/scalers"
)

// A SystemName names a job system, as the source key does.
type SystemName string

// A System says how to read the triggers of one job system.
type System struct {
	Name SystemName
	// Title is its name in a sentence.
	Title string
	// Transports are the kinds of broker that it runs on. The URL's scheme chooses one.
	Transports []*Transport
	// Keys are those that it takes beyond the common ones and its transports'.
	Keys []Key
	// JobsPerPod and DefaultQueue apply when a trigger leaves them out. With no
	// DefaultQueue, a trigger must select queues.
	JobsPerPod   float64
	DefaultQueue string
	// ReadKeys, if set, reads Keys, once the connection, queues and queuePattern have been read.
	ReadKeys func(*Fields, *Connection, *scalers.Query)
}

// A Transport is a kind of broker, which several job systems may run on.
type Transport struct {
	Name string
	// Schemes are those of its URLs. SchemeAliases are accepted too, but never suggested.
	Schemes, SchemeAliases []string
	// BareAddresses means that host:port is enough, under KEDA's keys host and address.
	BareAddresses bool
	Keys          []Key
	DefaultVhost  string
	// StandInURL goes with any other keys. doctor parses it in place of a URL that it cannot see.
	StandInURL string
	// Read sets the connection's address and login. addressKey is url, host or address.
	Read func(f *Fields, c *Connection, addressKey string)
	// ErrWrongPassword and ErrNoAnswer are what its errors wrap after a refused login, and a timeout.
	ErrWrongPassword, ErrNoAnswer error
}

// An Address is the part of a [Connection] that belongs to its transport. It
// must be comparable, and hold secrets only as a [Secret].
type Address interface {
	Transport() *Transport
	// Label is a URL with no credential in it. Its query must not be nil.
	Label(vhost string) (base string, query url.Values)
	// Hosts are the names and IP addresses that are dialled first.
	Hosts() []string
	UsesTLS() bool
	Secrets() []Secret
	// TLSSchemes returns the key that gave a host:port, and its schemes without and with TLS.
	TLSSchemes(hostPort string) (key, plain, secure string)
	// Advice names the key that is likely to cure an error, or is empty.
	Advice(err error, c Connection, hasWorked bool) string
}
