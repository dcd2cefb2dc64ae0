package yamledit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Node is a mapping, a list or a scalar in a [Document]. Its methods take
// as a value a string, a number, a [Map], a Node, or a slice of any of these.
type Node struct{ node *yaml.Node }

// A Map is a new mapping, in order.
type Map []Entry

// An Entry is one key of a [Map].
type Entry struct {
	Key   string
	Value any
}

// With returns the mapping with one more key.
func (m Map) With(key string, value any) Map { return append(slices.Clip(m), Entry{key, value}) }

// With starts a [Map].
func With(key string, value any) Map { return Map{{key, value}} }

// MarshalYAML implements [yaml.Marshaler].
func (m Map) MarshalYAML() (any, error) {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range m {
		n.Content = append(n.Content, nodeOf(e.Key).node, nodeOf(e.Value).node)
	}
	return n, nil
}

// MarshalYAML implements [yaml.Marshaler].
func (n Node) MarshalYAML() (any, error) { return n.node, nil }

func nodeOf(value any) Node {
	if n, ok := value.(Node); ok {
		return n
	}
	var n yaml.Node
	if err := n.Encode(value); err != nil {
		panic(err) // a caller passed something that is not a value
	}
	return Node{&n}
}

// index returns where a mapping's key stands in its content, or -1.
func (n Node) index(key string) int {
	for i := 0; n.node.Kind == yaml.MappingNode && i < len(n.node.Content); i += 2 {
		if n.node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// Get follows a path of keys. It returns an empty node if that leads nowhere.
func (n Node) Get(path ...string) Node {
	for _, key := range path {
		i := n.index(key)
		if i < 0 {
			return Node{&yaml.Node{}}
		}
		n = Node{n.node.Content[i+1]}
	}
	return n
}

// Has reports whether a path of keys leads to anything but null.
func (n Node) Has(path ...string) bool { return n.Get(path...).node.ShortTag() != "!!null" }

// At follows a path of keys, and adds a mapping for each that is missing.
func (n Node) At(path ...string) Node {
	for _, key := range path {
		if !n.Has(key) {
			n.Set(key, Map{})
		}
		n = n.Get(key)
	}
	return n
}

// Text is a scalar's value.
func (n Node) Text() string { return n.node.Value }

// Keys lists a mapping's keys.
func (n Node) Keys() (keys []string) {
	for pair := range slices.Chunk(n.node.Content, 2) {
		keys = append(keys, pair[0].Value)
	}
	return keys
}

// Set gives a key of a mapping its value. A new key goes before the first of
// the keys in before that the mapping has, or else last.
func (n Node) Set(key string, value any, before ...string) {
	if i := n.index(key); i >= 0 {
		Node{n.node.Content[i+1]}.Replace(value)
		return
	}
	at := len(n.node.Content)
	for _, later := range before {
		if i := n.index(later); i >= 0 {
			at = min(at, i)
		}
	}
	n.openIfEmpty()
	n.node.Content = slices.Insert(n.node.Content, at, nodeOf(key).node, nodeOf(value).node)
}

// Replace changes a node's value, and keeps its comments.
func (n Node) Replace(value any) {
	old, next := *n.node, *nodeOf(value).node
	if next.Kind == yaml.ScalarNode && next.Value == old.Value && next.Tag == old.Tag {
		return
	}
	if next.Tag == "!!str" && old.Tag == "!!str" && old.Style != 0 {
		next.Style = old.Style
	}
	next.HeadComment, next.LineComment, next.FootComment = old.HeadComment, old.LineComment, old.FootComment
	*n.node = next
}

// Delete removes keys from a mapping, and returns their comments.
func (n Node) Delete(keys ...string) (comments []string) {
	for _, key := range keys {
		if i := n.index(key); i >= 0 {
			comments = append(comments, Node{&yaml.Node{Content: n.node.Content[i : i+2]}}.Comments()...)
			n.node.Content = slices.Delete(n.node.Content, i, i+2)
		}
	}
	return comments
}

// Items returns the items of a list.
func (n Node) Items() []Node {
	items := make([]Node, len(n.node.Content))
	for i, item := range n.node.Content {
		items[i] = Node{item}
	}
	return items
}

// SetItems replaces the items of a list.
func (n Node) SetItems(items []Node) {
	n.openIfEmpty()
	n.node.Content = nil
	for _, item := range items {
		n.node.Content = append(n.node.Content, item.node)
	}
}

// Append adds an item to the list under a key, which it creates if need be.
func (n Node) Append(key string, value any) {
	if !n.Has(key) {
		n.Set(key, []Node{})
	}
	list := n.Get(key)
	list.SetItems(append(list.Items(), nodeOf(value)))
}

// openIfEmpty lets what was {} or [] grow in lines, and not between its brackets.
func (n Node) openIfEmpty() {
	if len(n.node.Content) == 0 && n.node.LineComment == "" {
		n.node.Style = 0
	}
}

// Comments returns every comment on and in a node.
func (n Node) Comments() []string {
	comments := []string{strings.TrimSpace(strings.TrimPrefix(n.node.HeadComment, blankLine)), n.node.LineComment}
	for _, child := range n.Items() {
		comments = append(comments, child.Comments()...)
	}
	return slices.DeleteFunc(append(comments, n.node.FootComment), func(text string) bool { return text == "" })
}

// AddComments puts comments above an item of a list.
func (n Node) AddComments(comments []string) {
	n.node.HeadComment = strings.TrimSpace(strings.Join(append([]string{n.node.HeadComment}, comments...), "\n"))
}
