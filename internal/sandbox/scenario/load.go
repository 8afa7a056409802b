package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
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

func parse(data []byte) (Scenario, error) {
	var s Scenario
	decoder := yaml.NewDecoder(bytes.NewReader(markUTF16(data)))
	for found := false; ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return s, s.Validate()
		case err != nil:
			return s, fmt.Errorf("%w; the file must be YAML or JSON, in UTF-8 or UTF-16; remove any Markdown fence, and replace tabs and no-break spaces with plain spaces", err)
		case doc.Content[0].ShortTag() == "!!null":
			continue
		case found:
			return s, fmt.Errorf("line %d: a second document; put everything in one", doc.Line)
		}
		found = true
		if err := decode(doc.Content[0], reflect.ValueOf(&s).Elem(), "scenario"); err != nil {
			return s, err
		}
	}
}

// markUTF16 adds the byte order mark by which the YAML parser recognises UTF-16.
func markUTF16(data []byte) []byte {
	switch {
	case len(data) < 2:
		return data
	case data[0] != 0 && data[1] == 0:
		return append([]byte{0xff, 0xfe}, data...)
	case data[0] == 0 && data[1] != 0:
		return append([]byte{0xfe, 0xff}, data...)
	}
	return data
}

// decode fills out from node. Going through JSON instead would lose line
// numbers, and would turn an unquoted 1.30 into 1.3.
func decode(node *yaml.Node, out reflect.Value, path string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch {
	case node.ShortTag() == "!!null":
		return nil
	case out.Kind() == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return decode(node, out.Elem(), path)
	case out.Type() == reflect.TypeFor[Duration]():
		d, err := time.ParseDuration(node.Value)
		if err != nil {
			return mismatch(node, path, "a duration with a unit, such as 1.5s")
		}
		out.Set(reflect.ValueOf(Duration{Duration: d}))
		return nil
	case out.Kind() == reflect.Struct:
		return decodeStruct(node, out, path)
	case out.Kind() == reflect.Slice:
		return decodeList(node, out, path)
	}
	return decodeScalar(node, out, path)
}

func decodeScalar(node *yaml.Node, out reflect.Value, path string) error {
	want := "a whole number"
	switch out.Kind() {
	case reflect.String:
		if node.Kind != yaml.ScalarNode {
			return mismatch(node, path, "text; quote it, or start a block with |")
		}
		out.SetString(node.Value)
		return nil
	case reflect.Bool:
		want = "true or false"
	case reflect.Float64:
		want = "a number"
	default:
		// The parser would round 1.5 down, and read 010 as octal.
		if node.ShortTag() != "!!int" || len(node.Value) > 1 && node.Value[0] == '0' {
			return mismatch(node, path, want+" without quotes or leading zeros")
		}
	}
	if node.Decode(out.Addr().Interface()) != nil {
		return mismatch(node, path, want)
	}
	return nil
}

func decodeList(node *yaml.Node, out reflect.Value, path string) error {
	if node.Kind != yaml.SequenceNode {
		return mismatch(node, path, "a list")
	}
	out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := decode(item, out.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func decodeStruct(node *yaml.Node, out reflect.Value, path string) error {
	names := make([]string, out.NumField())
	for i := range names {
		names[i], _, _ = strings.Cut(out.Type().Field(i).Tag.Get("json"), ",")
	}
	if node.Kind != yaml.MappingNode {
		return mismatch(node, path, "a mapping with fields from: "+strings.Join(names, ", "))
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		field := strings.TrimPrefix(path+"."+key.Value, "scenario.")
		index := slices.Index(names, key.Value)
		if index < 0 {
			return fmt.Errorf("line %d: %s: unknown field; use one of: %s", key.Line, field, strings.Join(names, ", "))
		}
		if first, repeated := seen[key.Value]; repeated {
			return fmt.Errorf("line %d: %s: already set on line %d; keep one", key.Line, field, first)
		}
		seen[key.Value] = key.Line
		if err := decode(pair[1], out.Field(index), field); err != nil {
			return err
		}
	}
	return nil
}

func mismatch(node *yaml.Node, path, want string) error {
	if node.Kind == yaml.ScalarNode {
		return fmt.Errorf("line %d: %s: got %q, want %s", node.Line, path, node.Value, want)
	}
	return fmt.Errorf("line %d: %s: want %s", node.Line, path, want)
}
