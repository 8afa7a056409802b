package strict

import (
	"encoding/json"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"
)

// helmValues is the type that a field with the tag strict:"helm" is decoded as.
type helmValues json.RawMessage

var helmValuesType = reflect.TypeFor[helmValues]()

// ValuesDocument is one document of a Helm values file.
type ValuesDocument struct {
	JSON  json.RawMessage
	Lines Lines
}

// ValuesFile decodes each document of a Helm values file as Helm would, and reports problems as YAML does.
func ValuesFile(data []byte) (documents []ValuesDocument, problems Problems) {
	roots, problem := parseFile(data)
	if problem != nil {
		return nil, Problems{*problem}
	}
	for _, root := range roots {
		var values json.RawMessage
		lines, found := new(decoder).decode(root, helmValuesType, &values)
		documents = append(documents, ValuesDocument{JSON: values, Lines: lines})
		problems = append(problems, found...)
	}
	return documents, problems
}

// writeHelmValues checks values like any free-form field, then converts them with the YAML library that Helm uses.
// That library has its own rules for numbers, for keys such as on, and for the order of merge keys.
func (d *decoder) writeHelmValues(n *yaml.Node, path string) {
	start := d.out.Len()
	problemsBefore := len(d.problems)
	d.inHelmValues = true
	d.writeFreeForm(n, path)
	d.inHelmValues = false
	if d.fromJSON || d.isOverLimit() || len(d.problems) > problemsBefore {
		return
	}
	d.out.Truncate(start)
	data, err := yaml.Marshal(expandAliases(n))
	if err == nil {
		data, err = helmyaml.YAMLToJSON(data)
	}
	if err != nil {
		// The library's message may quote values.
		d.reject(n, path,
			"Helm cannot read these values; put any .inf, .nan or null key in quotes, and check their !! tags")
		return
	}
	d.out.Write(data)
}

// expandAliases returns a copy of n with its aliases expanded, since their anchors may be outside n.
func expandAliases(n *yaml.Node) *yaml.Node {
	n = resolveAlias(n)
	copied := &yaml.Node{Kind: n.Kind, Value: n.Value}
	switch {
	case n.Kind != yaml.ScalarNode:
	case n.Style&yaml.TaggedStyle != 0:
		copied.Tag = n.Tag
		copied.Style = yaml.TaggedStyle | yaml.DoubleQuotedStyle
	case n.Style != 0, strings.Contains(n.Value, "\n"):
		copied.Style = yaml.DoubleQuotedStyle
	case n.Value == "":
		copied.Value = "null"
	}
	for _, child := range n.Content {
		copied.Content = append(copied.Content, expandAliases(child))
	}
	return copied
}
