package yamledit

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func parse(t *testing.T, text string) *Document {
	t.Helper()
	doc, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestAnUnchangedDocumentPrintsAsItWasWritten(t *testing.T) {
	for name, text := range map[string]string{
		"comments":                  "# Head\n\n# About a\na: 1 # line\nb:\n  # inner\n  - c\n# Foot\n",
		"blank lines":               "a: 1\n\n# About b\nb:\n  - c: 1\n\n  # About d\n  - d: 2\n\n    e: 3\n",
		"a comment and then a gap":  "a:\n  b: 1\n  # c: 2\n\nd: 3\n",
		"blank lines in a value":    "a: |+\n  text\n\nb: |\n  one\n\n  two\n\nc: 1\n",
		"quotes and YAML 1.1 words": "a: 'x'\nb: \"y\"\nc: yes\nd: 010\ne: \"no\"\nf: {g: [h, \"1\"]}\n",
		"kubectl's lists":           "a:\n- b:\n  - c\n",
	} {
		if diff := cmp.Diff(text, parse(t, text).String()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAChangeUnderAnAnchorChangesNoOtherPlace(t *testing.T) {
	doc := parse(t, "a: &base {x: 1}\nb: *base\nc:\n  <<: *base\n  z: 3\n")
	doc.At("a").Set("x", 2)
	if diff := cmp.Diff("a: {x: 2}\nb: {x: 1}\nc:\n  z: 3\n  x: 1\n", doc.String()); diff != "" {
		t.Error(diff)
	}
}

func TestNewTextIsQuotedWhereKubectlWouldReadAnotherType(t *testing.T) {
	got := New(With("a", []string{"no", "off", "10", "010", "1h", "a: b", "null"})).String()
	if diff := cmp.Diff("a:\n  - \"no\"\n  - \"off\"\n  - \"10\"\n  - \"010\"\n  - 1h\n  - 'a: b'\n  - \"null\"\n", got); diff != "" {
		t.Error(diff)
	}
}

func TestJSONPrintsAsOrdinaryYAML(t *testing.T) {
	doc, err := ParseJSON([]byte(`{"b": {"on": "\ud83d\ude00\/"}, "a": ["1", 2, "x"]}`))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff("b:\n  \"on\": \"\\U0001F600/\"\na:\n  - \"1\"\n  - 2\n  - x\n", doc.String()); diff != "" {
		t.Error(diff)
	}
}
