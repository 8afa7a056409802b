package strict

import (
	"encoding/json"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"
)

// helmValues is the type by which a field with the tag strict:"helm" is decoded.
type helmValues json.RawMessage

var helmForm = reflect.TypeFor[helmValues]()

// ValuesDocument is one document of a Helm values file.
type ValuesDocument struct {
	JSON  json.RawMessage
	Lines Lines
}

// ValuesFile reads each document of a Helm values file as Helm does, and reports mistakes as YAML does.
func ValuesFile(data []byte) (documents []ValuesDocument, problems Problems) {
	roots, isJSON, problem := parse(data)
	if problem != nil {
		return nil, Problems{*problem}
	}
	for _, root := range roots {
		var document ValuesDocument
		var found Problems
		document.Lines, found = decodeAs(root, helmForm, isJSON, &document.JSON)
		documents, problems = append(documents, document), append(problems, found...)
	}
	return documents, problems
}

// values looks for mistakes as in any free-form field, and leaves the meaning to the library that Helm uses.
// That has its own rules for numbers, for keys such as on, and for the order of merge keys.
func (d *decoder) values(n *yaml.Node, path string) {
	start, known := d.out.Len(), len(d.problems)
	d.exactNumbers = true
	d.free(n, path)
	d.exactNumbers = false
	if d.isJSON || d.exhausted() || len(d.problems) > known {
		return
	}
	d.out.Truncate(start)
	data, err := yaml.Marshal(standalone(n))
	if err == nil {
		data, err = helmyaml.YAMLToJSON(data)
	}
	if err != nil {
		// The library's message may quote values.
		d.reject(n, path, "Helm cannot read these values; put any .inf, .nan or null key in quotes, and check their !! tags")
		return
	}
	d.out.Write(data)
}

// standalone copies a value with its aliases expanded, since their anchors may be outside it.
func standalone(n *yaml.Node) *yaml.Node {
	n = resolved(n)
	copied := &yaml.Node{Kind: n.Kind, Value: n.Value}
	switch {
	case n.Kind != yaml.ScalarNode:
	case n.Style&yaml.TaggedStyle != 0:
		copied.Tag, copied.Style = n.Tag, yaml.TaggedStyle|yaml.DoubleQuotedStyle
	case n.Style != 0, strings.Contains(n.Value, "\n"):
		copied.Style = yaml.DoubleQuotedStyle
	case n.Value == "":
		copied.Value = "null"
	}
	for _, child := range n.Content {
		copied.Content = append(copied.Content, standalone(child))
	}
	return copied
}
