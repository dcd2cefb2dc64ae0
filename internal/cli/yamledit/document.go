// Package yamledit changes a YAML document, and keeps its comments, order and quoting.
package yamledit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Document is one YAML document. Its anchors are written out, so that a change in one place changes no other.
type Document struct {
	Node

	// head and foot are the comments that a blank line sets off from the content.
	head, foot string
	// flushLists means that a list's dashes stand level with its key, as kubectl prints them.
	flushLists bool
}

var keyAndList = regexp.MustCompile(`(?m)^( *)[\w./-]+: *(?:#.*)?\n(?: *#.*\n)*( *)- `)

// Parse reads YAML whose aliases are already known to be few enough to write out.
func Parse(text []byte) (*Document, error) {
	// Decoding to a value finds duplicate keys, which a Node would keep.
	if err := yaml.Unmarshal(text, new(any)); err != nil {
		return nil, err
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return nil, err
	}
	markBlankLines(doc.Content[0], string(text))
	firstList := keyAndList.FindSubmatch(text)
	return &Document{
		Node: Node{expanded(doc.Content[0])}, head: doc.HeadComment, foot: doc.FootComment,
		flushLists: firstList != nil && len(firstList[1]) == len(firstList[2]),
	}, nil
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// ParseJSON reads JSON, to be printed as ordinary YAML.
func ParseJSON(text []byte) (*Document, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, err
	}
	// JSON has escapes that YAML lacks, such as surrogate pairs.
	doc, err := Parse(jsonString.ReplaceAllFunc(compact.Bytes(), func(quoted []byte) []byte {
		var value string
		_ = json.Unmarshal(quoted, &value) // Compact has checked it
		return []byte(strconv.Quote(value))
	}))
	if err != nil {
		return nil, err
	}
	restyle(doc.node)
	return doc, nil
}

// New returns a document that holds a value.
func New(value any) *Document { return &Document{Node: nodeOf(value)} }

// Part returns one of the document's nodes as a document of its own.
func (d *Document) Part(n Node) *Document { return &Document{Node: n, flushLists: d.flushLists} }

// String prints the document, indented by two spaces.
func (d *Document) String() string {
	var b strings.Builder
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	if d.flushLists {
		encoder.CompactSeqIndent()
	}
	doc := yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{d.node}, HeadComment: d.head, FootComment: d.foot}
	if err := cmp.Or(encoder.Encode(&doc), encoder.Close()); err != nil {
		panic(err) // every node was parsed or built here, and a Builder takes any text
	}
	return blankLines.ReplaceAllString(b.String(), "\n")
}

// expanded copies a node, with its aliases and merge keys written out.
func expanded(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return expanded(n.Alias)
	}
	c := *n
	c.Anchor, c.Content = "", nil
	for _, child := range n.Content {
		c.Content = append(c.Content, expanded(child))
	}
	// The encoder adds blank lines to folded text that has line breaks of its own.
	if c.Style == yaml.FoldedStyle && strings.Contains(c.Value, "\n") {
		c.Style = yaml.LiteralStyle
	}
	if c.Kind == yaml.MappingNode {
		merge(Node{&c})
	}
	return &c
}

func merge(mapping Node) {
	i := mapping.index("<<")
	if i < 0 || mapping.node.Content[i].Tag != "!!merge" {
		return
	}
	sources := mapping.node.Content[i+1 : i+2]
	if sources[0].Kind == yaml.SequenceNode {
		sources = sources[0].Content
	}
	sources = slices.Clone(sources)
	mapping.Delete("<<")
	for _, source := range sources {
		for pair := range slices.Chunk(source.Content, 2) {
			if mapping.index(pair[0].Value) < 0 {
				mapping.node.Content = append(mapping.node.Content, pair...)
			}
		}
	}
}

// restyle drops JSON's braces, and the quotes that YAML does not need.
func restyle(n *yaml.Node) {
	n.Style = 0
	if n.Tag == "!!str" {
		*n = *nodeOf(n.Value).node
	}
	for _, child := range n.Content {
		restyle(child)
	}
}
