package trigger

import (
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

// table holds every key by its name in lower case.
var table = func() map[string]key {
	byName := map[string]key{}
	for _, s := range sections {
		for _, k := range s.keys {
			byName[strings.ToLower(k.name)] = k
		}
	}
	return byName
}()

func row(name string) key { return table[strings.ToLower(name)] }

// canonical is the name under which the key's value is kept.
func (k key) canonical() string {
	if k.sameAs != "" {
		return k.sameAs
	}
	return k.name
}

func (k key) refused() bool { return k.refusal != "" && k.choices == nil }

// A dialect is the set of keys that one kind of document takes.
type dialect struct {
	suffix         string
	connectionOnly bool
	// missing describes a connection key that has no value.
	missing string
}

var (
	inTrigger = dialect{
		suffix:  EnvSuffix,
		missing: "has no value (KEDA drops a FromEnv key whose variable is unset or empty in the worker's container, and never passes on a TriggerAuthentication)",
	}
	inConfig = dialect{suffix: FileSuffix, connectionOnly: true, missing: "is missing"}
)

// find accepts any letter case, except in the suffix: KEDA resolves only an
// exact FromEnv, and would hand us the variable's name under any other.
func (d dialect) find(typed string) (key, bool) {
	if k, ok := table[strings.ToLower(typed)]; ok {
		return k, k.connection || !d.connectionOnly
	}
	k := row(strings.TrimSuffix(typed, d.suffix))
	return k, k.connection
}

func (d dialect) names() []string {
	var names []string
	for _, s := range sections {
		for _, k := range s.keys {
			if k.connection {
				names = append(names, k.name, k.name+d.suffix)
			} else if !d.connectionOnly && !k.refused() {
				names = append(names, k.name)
			}
		}
	}
	return names
}

// A field is a key that was given a value.
type field struct {
	key         key
	typed, text string
}

// fields holds the values of one trigger by canonical name. Its methods keep
// the first error and carry on, so that parsing reads as a list of keys.
type Fields struct {
	dialect dialect
	given   map[string]field
	err     error
	// patternBytes is the memory that the patterns compiled so far take.
	patternBytes int
}

func (d dialect) read(metadata map[string]string) *Fields {
	f := &Fields{dialect: d, given: map[string]field{}, err: checkSize(metadata)}
	if f.err != nil {
		return f
	}
	for _, typed := range slices.Sorted(maps.Keys(metadata)) {
		k, ok := d.find(typed)
		if !ok {
			f.err = UnknownKey(typed, d.names())
			break
		}
		f.add(k, typed, metadata[typed])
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

func (f *Fields) add(k key, typed, value string) {
	name := k.canonical()
	holds := row(name).holds
	text := holds.clean(value)
	if text == "" {
		return // what a template leaves of an unset value
	}
	if earlier, ok := f.given[name]; ok && earlier.text != text {
		f.Fail(name, "%s is set too; keep one of them", typed)
		return
	}
	f.given[name] = field{key: k, typed: typed, text: text}

	switch {
	case k.refused():
		f.Fail(name, "not supported; %s", k.refusal)
	case len(text) > MaxTextBytes && holds != PEM && name != "queues":
		f.Fail(name, "is longer than %d KiB", MaxTextBytes>>10)
	case holds == plain && strings.Contains(text, "://"):
		f.Fail(name, "must not be a URL; the broker's goes in url")
	case k.choices != nil:
		f.Choice(name)
	}
}

var trailingLines = regexp.MustCompile(`[\r\n]\s*$`)

func (c Content) clean(value string) string {
	value = strings.TrimPrefix(value, "\ufeff") // Windows editors start a file with it
	switch c {
	case password:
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

func (f *Fields) Fail(name, format string, args ...any) {
	if f.err == nil {
		f.err = &Error{Key: f.Typed(name), Problem: fmt.Sprintf(format, args...)}
	}
}

func (f *Fields) Has(name string) bool { return f.given[name].text != "" }

// Typed is the key as the user spelled it.
func (f *Fields) Typed(name string) string {
	if f.Has(name) {
		return f.given[name].typed
	}
	return name
}

func (f *Fields) Text(name string) string {
	if f.Has(name) {
		return f.given[name].text
	}
	return row(name).preset
}

// OneOf returns whichever of the keys is set, or "" for none.
func (f *Fields) OneOf(names ...string) string {
	found := ""
	for _, name := range names {
		switch {
		case !f.Has(name):
		case found == "":
			found = name
		default:
			f.Fail(found, "%s is set too; keep one of them", f.Typed(name))
		}
	}
	return found
}

// checkSource refuses the keys of the other kind of broker.
func (f *Fields) checkSource(source SystemName) {
	for _, name := range slices.Sorted(maps.Keys(f.given)) {
		if only := f.given[name].key.only; only != "" && only != source {
			f.Fail(name, "applies only to source %s", only)
		}
	}
}

// CheckName vets text that will be shown in logs, labels and terminals.
func (f *Fields) CheckName(name, text string) string {
	switch {
	case len(text) > MaxNameBytes:
		f.Fail(name, "holds a name longer than %d bytes", MaxNameBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		f.Fail(name, "holds a name with a control character, or that is not UTF-8")
	case strings.Contains(text, "://"):
		f.Fail(name, "must not be a URL; the broker's goes in url")
	}
	return text
}
