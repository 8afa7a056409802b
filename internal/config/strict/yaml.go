package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// YAML decodes a YAML file, which may be written as JSON, into the struct that into points to.
// It returns nil Lines if the file could not be parsed at all.
func YAML(data []byte, into any) (Lines, Problems) {
	root, problems := parseSingle(data)
	if problems != nil {
		return nil, problems
	}
	return new(decoder).decode(root, reflect.TypeOf(into), into)
}

// parseSingle returns the root node of a file that has at most one document.
func parseSingle(data []byte) (*yaml.Node, Problems) {
	roots, problem := parseFile(data)
	switch {
	case problem != nil:
		return nil, Problems{*problem}
	case len(roots) > 1:
		return nil, Problems{{Line: roots[1].Line, Message: "a second document begins here; keep one to a file"}}
	case len(roots) == 0:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagNull}, nil
	}
	return roots[0], nil
}

// parseFile returns the root node of each non-empty document in a file.
func parseFile(data []byte) ([]*yaml.Node, *Problem) {
	data, err := Text(data)
	if err != nil {
		return nil, &Problem{Message: err.Error()}
	}
	data = requoteJSONStrings(data)
	var roots []*yaml.Node
	var anchors Anchors
	for document, err := range parseDocuments(data) {
		if err != nil {
			syntax := NewSyntaxError(data, err)
			return nil, &Problem{Line: syntax.Line, Message: syntax.Message}
		}
		if err := anchors.add(document); err != nil {
			return nil, &Problem{Message: err.Error()}
		}
		if root := document.Content[0]; root.ShortTag() != tagNull {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// parseDocuments yields each document of a YAML stream, with its aliases unexpanded. It ends at the first error.
func parseDocuments(data []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		stream := yaml.NewDecoder(bytes.NewReader(data))
		for {
			var document yaml.Node
			err := stream.Decode(&document)
			if errors.Is(err, io.EOF) || !yield(&document, err) || err != nil {
				return
			}
		}
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requoteJSONStrings rewrites the strings of a JSON file with escapes that the YAML parser knows. It lacks two that
// JSON encoders write: \/ and surrogate pairs. Line numbers do not change, and any other file is returned as it is.
func requoteJSONStrings(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		var value string
		_ = json.Unmarshal(quoted, &value) // The whole file is valid.
		return strconv.AppendQuote(nil, value)
	})
}

// resolveAlias returns the node that an alias refers to, or n itself if it is not an alias.
func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
