package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A config is one reading of the config file. It never changes once it is in a Store.
type config struct {
	allowInline bool
	connections map[string]namedConnection
}

type namedConnection struct {
	entry entry
	// keys are its connection keys as written, with a path under each File key.
	keys       []setting
	namespaces []string
	connection trigger.Connection
}

type setting struct {
	entry
	text string
}

const (
	everyNamespace = "*"
	maxConnections = 1000
)

var nameCharacters = regexp.MustCompile(`^[\w.-]+$`)

// isConnectionName checks the length apart, since a pattern that counts so far takes half a megabyte.
func isConnectionName(name string) bool { return len(name) <= 253 && nameCharacters.MatchString(name) }

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// parse reads the text of the config file at path, and its secret files through disk.
func parse(text, path string, disk files) (*config, error) {
	root, err := document(text)
	if err != nil {
		return nil, err
	}
	entries, err := root.entries([]string{"version", "allowInline", "connections"})
	// A file for a newer busyhold has unknown keys too, and its version is the more useful error.
	version := slices.IndexFunc(entries, func(e entry) bool { return e.key == "version" })
	switch {
	case version >= 0 && entries[version].value.Value != "1":
		return nil, entries[version].fail("must be 1, the only version that this busyhold reads")
	case err != nil:
		return nil, err
	case version < 0:
		return nil, errors.New("version: is missing; start the file with version: 1")
	}
	c := &config{allowInline: true}
	for _, e := range entries {
		switch e.key {
		case "allowInline":
			c.allowInline, err = parseFlag(e)
		case "connections":
			c.connections, err = parseConnections(e, filepath.Dir(path), disk)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func parseFlag(e entry) (bool, error) {
	set, ok := trigger.ParseBool(e.value.Value)
	if !ok {
		return false, e.fail("must be true or false")
	}
	return set, nil
}

func parseConnections(parent entry, dir string, disk files) (map[string]namedConnection, error) {
	entries, err := parent.entries(nil)
	if err != nil {
		return nil, err
	}
	if len(entries) > maxConnections {
		return nil, parent.fail("has more than %d entries", maxConnections)
	}
	connections := make(map[string]namedConnection, len(entries))
	for _, e := range entries {
		n, err := parseNamed(e, dir)
		if err != nil {
			return nil, err
		}
		if n.connection, err = n.read(disk); err != nil {
			return nil, err
		}
		connections[e.key] = n
	}
	return connections, nil
}

func parseNamed(parent entry, dir string) (namedConnection, error) {
	entries, err := parent.entries(append(trigger.ConnectionKeys(), "namespaces"))
	if err != nil {
		return namedConnection{}, err
	}
	n := namedConnection{entry: parent}
	for _, e := range entries {
		s := setting{entry: e}
		switch e.key {
		case "namespaces":
			if n.namespaces, err = parseNamespaces(e); err != nil {
				return namedConnection{}, err
			}
			continue
		case "addresses", "hosts", "ports":
			var items []string
			items, err = e.list()
			s.text = strings.Join(items, ",")
		default:
			s.text, err = e.text()
		}
		if err != nil {
			return namedConnection{}, err
		}
		if s.inFile() && !filepath.IsAbs(s.text) {
			s.text = filepath.Join(dir, s.text)
		}
		n.keys = append(n.keys, s)
	}
	if len(n.namespaces) == 0 {
		return namedConnection{}, parent.fail(`needs namespaces: list those that may use it, or ["*"] for all`)
	}
	return n, nil
}

func (s setting) inFile() bool { return s.text != "" && strings.HasSuffix(s.key, trigger.FileSuffix) }

func parseNamespaces(e entry) ([]string, error) {
	namespaces, err := e.list()
	for i, namespace := range namespaces {
		namespaces[i] = strings.ToLower(namespace)
		if namespace != everyNamespace && !isNamespace(namespaces[i]) {
			return nil, e.fail(`item %d is neither the name of a namespace nor "*"`, i+1)
		}
	}
	return namespaces, err
}

// read builds the connection from what its secret files hold now.
func (n namedConnection) read(disk files) (trigger.Connection, error) {
	values := make(map[string]string, len(n.keys))
	for _, s := range n.keys {
		values[s.key] = s.text
		if !s.inFile() {
			continue
		}
		content, err := disk.read(s.text)
		if err != nil {
			return trigger.Connection{}, s.fail("%v", err)
		}
		if strings.TrimSpace(content) == "" {
			// The file may be half rewritten, and must not be taken to mean "no password".
			return trigger.Connection{}, s.fail("the file is empty")
		}
		values[s.key] = content
	}

	connection, err := trigger.ParseConnection(values)
	if fault, ok := errors.AsType[*trigger.Error](err); ok {
		if i := slices.IndexFunc(n.keys, func(s setting) bool { return s.key == fault.Key }); i >= 0 {
			return connection, &lineError{n.keys[i].line, err}
		}
		return connection, &lineError{n.entry.line, fmt.Errorf("%s: %w", n.entry.key, err)}
	}
	return connection, err
}

// withFreshSecrets returns c with each connection read again where it can be,
// so that a fault in one file does not stop the rotation of the others.
func (c *config) withFreshSecrets(disk files) *config {
	fresh := &config{allowInline: c.allowInline, connections: maps.Clone(c.connections)}
	for name, n := range c.connections {
		if connection, err := n.read(disk); err == nil {
			n.connection = connection
			fresh.connections[name] = n
		}
	}
	return fresh
}
