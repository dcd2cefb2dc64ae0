package trigger

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The suffixes of a connection key whose value was fetched from elsewhere.
// In both cases the key arrives here holding the fetched value.
const (
	// EnvSuffix marks a key of a trigger whose value KEDA takes from a variable.
	EnvSuffix = "FromEnv"
	// FileSuffix marks a key of the config file whose value is in a file.
	FileSuffix = "File"
)

// A dialect holds what differs between a trigger and a named connection in the config file.
type dialect struct {
	suffix         string
	connectionOnly bool
	// missing describes a connection key that has no value.
	missing string
}

// LostOnTheWay says why a value that the user has set may not reach busyhold.
const LostOnTheWay = "KEDA never passes on a TriggerAuthentication, and drops a FromEnv key whose variable is unset or empty in the worker's container"

var (
	inTrigger = dialect{
		suffix:  EnvSuffix,
		missing: "has no value (" + LostOnTheWay + ")",
	}
	inConfig = dialect{suffix: FileSuffix, connectionOnly: true, missing: "is missing"}
)

// find accepts any letter case, except in the suffix: KEDA resolves only an
// exact FromEnv, and would hand us the variable's name under any other.
func (d dialect) find(typed string) (Key, bool) {
	if k := KeyNamed(typed); k.Name != "" {
		return k, k.Connection || !d.connectionOnly
	}
	k := KeyNamed(strings.TrimSuffix(typed, d.suffix))
	return k, k.Connection
}

func (d dialect) unknownKey(typed string) error {
	if k := KeyNamed(strings.TrimSuffix(typed, d.suffix)); k.Name != "" && !k.Refused() && !d.connectionOnly {
		return &Error{Key: typed, Problem: fmt.Sprintf("only the keys that lead to the broker have a %s form; write the value in %s", d.suffix, k.Name)}
	}
	return UnknownKey(typed, d.knownKeys())
}

func (d dialect) knownKeys() (names []string) {
	for _, k := range keys {
		if k.Connection {
			names = append(names, k.Name, k.Name+d.suffix)
		} else if !d.connectionOnly && !k.Refused() {
			names = append(names, k.Name)
		}
	}
	return names
}

// A field is a key that was given a value.
type field struct {
	key         Key
	typed, text string
}

// fields holds the values of one trigger. Its methods take a key's canonical name.
// They keep the first error and carry on, so that parsing reads as a list of keys.
type fields struct {
	dialect dialect
	given   map[string]field
	err     error
	// patternBytes is the memory that the patterns compiled so far take.
	patternBytes int
}

func readFields(d dialect, metadata map[string]string) *fields {
	f := &fields{dialect: d, given: map[string]field{}, err: checkSize(metadata)}
	if f.err != nil {
		return f
	}
	for _, typed := range slices.Sorted(maps.Keys(metadata)) {
		k, ok := d.find(typed)
		switch {
		case ok:
			f.add(k, typed, metadata[typed])
		case isRemovedKey(typed): // Parse refuses it, unless it is empty
		default:
			f.err = d.unknownKey(typed)
			return f
		}
	}
	return f
}

// readNamed reads the named keys of a trigger, in any of their spellings, and ignores the rest.
func readNamed(metadata map[string]string, names ...string) *fields {
	f := &fields{given: map[string]field{}}
	for _, typed := range slices.Sorted(maps.Keys(metadata)) {
		if k, ok := inTrigger.find(typed); ok && slices.Contains(names, k.canonical()) {
			f.add(k, typed, metadata[typed])
		}
	}
	return f
}

func checkSize(metadata map[string]string) error {
	if len(metadata) > MaxKeys {
		return &Error{Key: "metadata", Problem: fmt.Sprintf("has more than %d keys", MaxKeys)}
	}
	size := 0
	for name, value := range metadata {
		size += len(name) + len(value)
	}
	if size > MaxMetadataBytes {
		return &Error{Key: "metadata", Problem: fmt.Sprintf("is larger than %d KiB", MaxMetadataBytes>>10)}
	}
	return nil
}

func (f *fields) add(k Key, typed, value string) {
	name := k.canonical()
	holds := KeyNamed(name).Holds
	text := holds.clean(value)
	if text == "" {
		return // Helm renders an unset value as ""
	}
	if earlier, ok := f.given[name]; ok && earlier.text != text {
		f.fail(name, "%s is set too; keep one of them", typed)
		return
	}
	f.given[name] = field{key: k, typed: typed, text: text}

	mayBeLong := holds == PEM || name == "queues"
	switch {
	case k.Refused():
		f.fail(name, "not supported; %s", k.Refusal)
	case len(text) > MaxTextBytes && !mayBeLong:
		f.fail(name, "is longer than %d KiB", MaxTextBytes>>10)
	case holds == Plain && strings.Contains(text, "://"):
		f.fail(name, "must not be a URL; the broker's goes in url")
	case k.Choices != nil:
		f.choice(name)
	}
}

var trailingLines = regexp.MustCompile(`[\r\n]\s*$`)

func (c Content) clean(value string) string {
	value = strings.TrimPrefix(value, "\ufeff") // Windows editors start a file with it
	switch c {
	case Password:
		return trailingLines.ReplaceAllString(value, "")
	case PEM:
		// An environment variable often holds PEM with \n for each line break.
		return strings.Join(Split(strings.ReplaceAll(value, `\n`, "\n"), "\r\n"), "\n")
	default:
		return strings.TrimSpace(value)
	}
}

// Split cuts text at any of the separators, and drops spaces and empty items.
func Split(text, separators string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// fail records a fault in a key, unless there is one already. It must not quote the value.
func (f *fields) fail(name, format string, args ...any) {
	if f.err == nil {
		f.err = &Error{Key: f.typed(name), Problem: fmt.Sprintf(format, args...)}
	}
}

// failWithoutPassword records that a username came without the password under this key.
func (f *fields) failWithoutPassword(name string) {
	f.fail(name, "is needed with a username, but %s", f.dialect.missing)
}

// has reports whether the key was given a value.
func (f *fields) has(name string) bool { return f.given[name].text != "" }

// typed is the key as the user spelled it.
func (f *fields) typed(name string) string { return cmp.Or(f.given[name].typed, name) }

// text is the key's value, or its default.
func (f *fields) text(name string) string {
	return cmp.Or(f.given[name].text, KeyNamed(name).Default)
}

// name is text, checked by checkName.
func (f *fields) name(name string) string { return f.checkName(name, f.text(name)) }

// oneOf returns whichever of the keys is set, or "" for none. It fails if several are.
func (f *fields) oneOf(names ...string) string {
	found := ""
	for _, name := range names {
		switch {
		case !f.has(name):
		case found == "":
			found = name
		default:
			f.fail(found, "%s is set too; keep one of them", f.typed(name))
		}
	}
	return found
}

// checkName refuses text that is unfit to show in logs, labels and terminals.
func (f *fields) checkName(name, text string) string {
	switch {
	case len(text) > MaxNameBytes:
		f.fail(name, "holds a name longer than %d bytes", MaxNameBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		f.fail(name, "holds a name with a control character, or that is not UTF-8")
	case strings.Contains(text, "://"):
		f.fail(name, "must not be a URL; the broker's goes in url")
	}
	return text
}
