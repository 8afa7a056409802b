package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	syntaxHint = "the file must be YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark; " +
		"remove any Markdown fence, and replace tabs and no-break spaces with plain spaces"
	fieldHint = "docs/sandbox.md lists the fields and their types"
)

// Load reads and validates a scenario file, in YAML or JSON.
func Load(path string) (Scenario, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Scenario{}, fmt.Errorf("read scenario: %w", err)
	}
	s, err := parse(data)
	if err != nil {
		return Scenario{}, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// parse decodes and validates a file with at most one non-empty document. It decodes YAML straight into the structs:
// converting to JSON first would lose line numbers, and would turn an unquoted 1.30 into 1.3.
func parse(data []byte) (Scenario, error) {
	// Without a byte order mark the bytes pass unchanged, so the YAML parser rejects invalid UTF-8.
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return Scenario{}, fmt.Errorf("%w; %s", err, syntaxHint)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	var first document
	for {
		var next document
		err := decoder.Decode(&next)
		_, isFieldError := errors.AsType[*yaml.TypeError](err)
		switch {
		case errors.Is(err, io.EOF):
			return first.scenario, errors.Join(checkLossless(first.root.node), first.scenario.Validate())
		case first.root.node != nil && next.root.node != nil:
			return Scenario{}, fmt.Errorf("line %d: a second document; put everything in one", next.root.node.Line)
		case isFieldError:
			return Scenario{}, fmt.Errorf("%w\n%s", err, fieldHint)
		case err != nil:
			return Scenario{}, fmt.Errorf("%w; %s", err, syntaxHint)
		case next.root.node != nil:
			first = next
		}
	}
}

// document is one YAML document, as a scenario and as a syntax tree. An empty document leaves both zero.
type document struct {
	scenario Scenario
	root     syntaxTree
}

// UnmarshalYAML fills both fields from one parse. It takes a callback because yaml.Node.Decode ignores KnownFields.
func (d *document) UnmarshalYAML(decode func(any) error) error {
	if err := decode(&d.root); err != nil {
		return err
	}
	return decode(&d.scenario)
}

// syntaxTree captures the node that it is decoded from.
type syntaxTree struct {
	node *yaml.Node
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (t *syntaxTree) UnmarshalYAML(node *yaml.Node) error {
	t.node = node
	return nil
}

// integerFields are the keys of every integer field in a scenario, and of a capacity's zones.
var integerFields = []string{
	"seed", "size", "warmPool", "pageSize", "maxNodeSkew", "freeAddresses", "skip", "times", "status",
	"maxUnavailable", "maxUnavailablePercentage", "quota", "a", "b", "c",
}

// checkLossless rejects the values that the YAML library would change silently. In an integer field it rounds 1.5 down
// and reads 010 as octal, and it drops empty list items.
func checkLossless(node *yaml.Node) error {
	if node == nil {
		return nil
	}
	var errs []error
	for i, child := range node.Content {
		key := ""
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			key = node.Content[i-1].Value
		}
		value := cmp.Or(child.Alias, child)
		switch {
		case node.Kind == yaml.SequenceNode && value.ShortTag() == "!!null":
			errs = append(errs, fmt.Errorf("line %d: an empty list item; fill it in or remove it", child.Line))
		case slices.Contains(integerFields, key) && isFloatOrOctal(value):
			errs = append(errs,
				fmt.Errorf("line %d: %s: got %q, want a whole number without leading zeros", child.Line,
					key, value.Value))
		case key != "tags": // a tag may have any key, and its value is text
			errs = append(errs, checkLossless(child))
		}
	}
	return errors.Join(errs...)
}

func isFloatOrOctal(node *yaml.Node) bool {
	hasLeadingZero := len(node.Value) > 1 && node.Value[0] == '0'
	return node.ShortTag() == "!!float" || node.ShortTag() == "!!int" && hasLeadingZero
}
