package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// JSON decodes a workflow input or a signal into the struct that into points to. Files go through YAML.
func JSON(data []byte, into any) Problems {
	root, problem := ParseJSON(data)
	if problem != nil {
		return Problems{*problem}
	}
	d := decoder{fromJSON: true}
	_, problems := d.decode(root, reflect.TypeOf(into), into)
	return problems
}

// jsonTreeBuilder turns encoding/json's tokens into the node tree that the decoder reads. Unmarshaling into a map
// instead would lose repeated keys, their order and the digits of numbers.
type jsonTreeBuilder struct {
	tokens *json.Decoder
	data   []byte
	offset int64
	line   int
}

// ParseJSON returns the node tree of a JSON value, or its syntax error.
func ParseJSON(data []byte) (*yaml.Node, *Problem) {
	b := jsonTreeBuilder{tokens: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	b.tokens.UseNumber()
	root, err := b.readValue(0)
	if err == nil {
		if _, end := b.tokens.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("more text follows the first value")
		}
	}
	if err != nil {
		return nil, &Problem{Line: b.line, Message: "not valid JSON: " + err.Error()}
	}
	return root, nil
}

func (b *jsonTreeBuilder) readValue(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("nested more than %d levels deep", maxDepth)
	}
	token, err := b.tokens.Token()
	if err != nil {
		return nil, err
	}
	end := b.tokens.InputOffset()
	b.line += bytes.Count(b.data[b.offset:end], []byte("\n"))
	b.offset = end

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: b.line}
	switch token := token.(type) {
	case string:
		node.Tag = tagString
		node.Value = token
		node.Style = yaml.DoubleQuotedStyle
	case json.Number:
		node.Tag = tagFloat
		node.Value = token.String()
	case bool:
		node.Tag = tagBool
		node.Value = strconv.FormatBool(token)
	case nil:
		node.Tag = tagNull
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for b.tokens.More() {
			child, err := b.readValue(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = b.tokens.Token()
	}
	return node, err
}
