package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"

	"github.com/busyhold/busyhold/internal/trigger/config"
)

// A document is one YAML document or JSON value, as JSON.
type document struct {
	line int
	json []byte
	// text is the YAML as it was written, or nil for JSON.
	text []byte
}

var (
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	separator = regexp.MustCompile(`(?m)^---(?:[ \t]+|$)`)
	// preamble is the blank lines, comments and directives that a document starts with.
	preamble = regexp.MustCompile(`\A(?:[ \t]*(?:[#%].*)?\n)*`)
	// helmReport matches what `helm install --dry-run` prints around the manifests.
	helmReport = regexp.MustCompile(`(?ms)\A(?:[^\n]*\n){0,5}NAME: [^\n]*\nLAST DEPLOYED: .*?^(?:HOOKS|MANIFEST):$|^MANIFEST:$|^NOTES:$.*`)
	kindKey    = regexp.MustCompile(`(?m)^kind:`)
	lineNumber = regexp.MustCompile(`line \d+`)
	// quotedText is where the YAML parser repeats the input, which may be a secret.
	quotedText = regexp.MustCompile("(?s)anchor '.*'|`.*`|(?:invalid|unsupported) map key.*")
)

// documents splits a file. It reads YAML with kubectl's library, so that `yes`
// and `010` mean here what they will mean to the cluster.
func documents(data []byte) ([]document, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	data = []byte(lineEnds.Replace(string(data)))
	if bytes.Contains(data, []byte("\nLAST DEPLOYED: ")) {
		data = helmReport.ReplaceAllFunc(data, func(text []byte) []byte {
			return bytes.Repeat([]byte("\n"), bytes.Count(text, []byte("\n")))
		})
	}
	var docs []document
	line, start := 1, 0
	for _, end := range append(separator.FindAllIndex(data, -1), []int{len(data), len(data)}) {
		text := data[start:end[0]]
		skipped := preamble.Find(text)
		parsed, err := parseDocument(text[len(skipped):], line+bytes.Count(skipped, []byte("\n")))
		if err != nil {
			return nil, err
		}
		if len(parsed) == 1 && parsed[0].text != nil {
			parsed[0].text = text // with the comments above it
		}
		docs = append(docs, parsed...)
		line, start = line+bytes.Count(text, []byte("\n")), end[1]
	}
	return docs, nil
}

func parseDocument(text []byte, line int) ([]document, error) {
	if len(text) > maxDocument {
		return nil, fmt.Errorf("line %d: the document is larger than %d MiB; split it", line, maxDocument>>20)
	}
	if docs, ok := jsonValues(text, line); ok {
		return docs, nil
	}
	data, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, describeYAMLError(err, text, line)
	}
	// Without a separator the second object's keys would silently replace the first's.
	if len(kindKey.FindAll(text, 2)) > 1 {
		return nil, fmt.Errorf("line %d: the document holds two objects; put a line with --- between them", line)
	}
	return []document{{line, data, text}}, nil
}

func describeYAMLError(err error, text []byte, line int) error {
	message := lineNumber.ReplaceAllStringFunc(quotedText.ReplaceAllString(err.Error(), "value"), func(match string) string {
		n, _ := strconv.Atoi(match[len("line "):])
		return fmt.Sprintf("line %d", line+n-1)
	})
	if !lineNumber.MatchString(message) {
		message = fmt.Sprintf("the document at line %d: %s", line, message)
	}
	if bytes.Contains(text, []byte("{{")) {
		message += "; if this is a template, render it first: pipe helm template to busyhold, with -f -"
	}
	return errors.New(message + config.Slip(string(text), line))
}

// jsonValues reads JSON values that follow each other, as jq prints them.
func jsonValues(text []byte, line int) (docs []document, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for counted := 0; ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(value)
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		docs = append(docs, document{line: line, json: value})
	}
}
