package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/cli/yamledit"
)

// Edit returns a copy of the object that can be changed and printed, with its comments and order.
func (o *Object) Edit() (*yamledit.Document, error) {
	doc, err := o.parse()
	if err != nil {
		return nil, fmt.Errorf("%s cannot be rewritten: %s", o, quotedText.ReplaceAllString(err.Error(), "value"))
	}
	if !doc.Has("kind") {
		doc.Set("apiVersion", schema.GroupVersion{Group: o.Kind.Group, Version: o.version}.String())
		doc.Set("kind", o.Kind.Kind)
	}
	return doc, nil
}

func (o *Object) parse() (*yamledit.Document, error) {
	if o.text == nil {
		return yamledit.ParseJSON(o.JSON)
	}
	doc, err := yamledit.Parse(o.text)
	if err != nil {
		return nil, err
	}
	for _, i := range o.items {
		list := doc.Node
		if doc.Has("items") {
			list = doc.At("items")
		}
		doc = doc.Part(list.Items()[i])
	}
	return doc, nil
}
