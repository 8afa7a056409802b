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

// JSON decodes data into the struct that into points to.
func JSON(data []byte, into any) Problems {
	root, problem := ParseJSON(data)
	if problem != nil {
		return Problems{*problem}
	}
	_, problems := decodeAs(root, reflect.TypeOf(into), true, into)
	return problems
}

// jsonParser builds the same tree as the YAML parser, which itself refuses
// some valid JSON, such as tabs and escaped surrogate pairs.
type jsonParser struct {
	tokens *json.Decoder
	data   []byte
	offset int64
	line   int
}

// ParseJSON returns a document's tree, or what is wrong with it.
func ParseJSON(data []byte) (*yaml.Node, *Problem) {
	p := jsonParser{tokens: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	p.tokens.UseNumber()
	root, err := p.value(0)
	if err == nil {
		if _, end := p.tokens.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("more text follows the first value")
		}
	}
	if err != nil {
		return nil, &Problem{Line: p.line, Message: "not valid JSON: " + err.Error()}
	}
	return root, nil
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("nested more than %d levels deep", maxDepth)
	}
	token, err := p.tokens.Token()
	if err != nil {
		return nil, err
	}
	end := p.tokens.InputOffset()
	p.line += bytes.Count(p.data[p.offset:end], []byte("\n"))
	p.offset = end

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case string:
		node.Tag, node.Value, node.Style = tagString, token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Tag, node.Value = tagFloat, token.String()
	case bool:
		node.Tag, node.Value = tagBool, strconv.FormatBool(token)
	case nil:
		node.Tag = tagNull
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.tokens.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.tokens.Token()
	}
	return node, err
}
