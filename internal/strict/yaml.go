package strict

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text turns a file into UTF-8 with no byte order mark.
func Text(data []byte) ([]byte, error) {
	fallback := transform.Transformer(transform.Nop)
	switch {
	case len(data) < 2:
	case data[0] != 0 && data[1] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case data[0] == 0 && data[1] != 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(fallback), data)
	if err != nil || !utf8.Valid(data) {
		return nil, errors.New("it is not UTF-8 or UTF-16 text; save it as UTF-8")
	}
	return data, nil
}

// YAML decodes a file, in YAML or JSON, into the struct that into points to.
// Lines is nil if the file could not be parsed at all.
func YAML(data []byte, into any) (Lines, Problems) {
	roots, isJSON, problem := parse(data)
	switch {
	case problem != nil:
		return nil, Problems{*problem}
	case len(roots) > 1:
		return nil, Problems{{Line: roots[1].Line, Message: "a second document begins here; keep one to a file"}}
	case len(roots) == 0:
		roots = append(roots, &yaml.Node{Kind: yaml.ScalarNode, Tag: tagNull})
	}
	return decodeAs(roots[0], reflect.TypeOf(into), isJSON, into)
}

// parse returns a file's documents, less the empty ones.
func parse(data []byte) (roots []*yaml.Node, isJSON bool, _ *Problem) {
	data, err := Text(data)
	if err != nil {
		return nil, false, &Problem{Message: err.Error()}
	}
	if root, notJSON := ParseJSON(data); notJSON == nil {
		return []*yaml.Node{root}, true, nil
	}
	anchors := Anchors{sizes: map[*yaml.Node]int{}}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, false, nil
		case err != nil:
			return nil, false, syntaxProblem(data, err)
		}
		if anchors.measure(&document); anchors.added > maxAliased {
			return nil, false, &Problem{Message: ErrAnchors.Error()}
		}
		if root := document.Content[0]; root.ShortTag() != tagNull {
			roots = append(roots, root)
		}
	}
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// pasted is what gets into a file from an editor or a web page. The parser blames another line for it, or none.
var pasted = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{a0}`), "replace the no-break space with a plain one"},
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
}

func syntaxProblem(data []byte, err error) *Problem {
	line, fix := 0, "check the indentation and quotes near here"
	if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
		line, _ = strconv.Atoi(match[1]) // No number is no line.
	}
	for _, slip := range pasted {
		if at := slip.pattern.FindIndex(data); at != nil {
			if found := 1 + bytes.Count(data[:at[0]], []byte("\n")); found-line <= 1 && line-found <= 1 {
				line, fix = found, slip.fix
			}
		}
	}
	return &Problem{Line: line, Message: "not valid YAML: " + yamlError.ReplaceAllString(err.Error(), "") + "; " + fix}
}

// Syntax returns the first mistake in a stream of YAML documents, or nil.
func Syntax(data []byte) *Problem {
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		switch err := documents.Decode(new(yaml.Node)); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return syntaxProblem(data, err)
		}
	}
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's own fields, then those that merge keys add.
func (d *decoder) pairs(n *yaml.Node, path string) []pair {
	if !d.descend() {
		return nil
	}
	defer func() { d.depth-- }()
	d.spent += len(n.Content) + 1

	var pairs []pair
	var merged []*yaml.Node
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolved(n.Content[i]), resolved(n.Content[i+1])
		switch line, repeated := seen[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			d.report(key, path, "a field's name must be text; if this is a {{template}} or a ${reference}, put it in quotes")
		case repeated:
			d.report(key, join(path, key.Value), "is given twice, first on line %d; keep one", line)
		default:
			seen[key.Value] = key.Line
			pairs = append(pairs, pair{key, value})
		}
	}
	for _, source := range merged {
		if resolved(source).Kind != yaml.MappingNode {
			d.report(source, path, "<< must be given an object, not %s", describe(resolved(source)))
			continue
		}
		for _, p := range d.pairs(resolved(source), path) {
			if _, overridden := seen[p.key.Value]; !overridden {
				seen[p.key.Value] = p.key.Line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs
}

// lossy is a number whose meaning is in its digits: a version such as 1.30, or an account ID.
var lossy = regexp.MustCompile(`^([1-9][0-9]*\.[0-9]*[1-9]0+|0[0-9]{11})$`)

// free reads a value of no fixed shape as kubectl would, where yes and
// off are booleans, except that a lossy number stays text.
func (d *decoder) free(n *yaml.Node, path string) {
	var flag bool
	var number any
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		d.object(n, reflect.TypeFor[map[string]json.RawMessage](), path)
	case n.Kind == yaml.SequenceNode:
		d.list(n, freeForm, path)
	case (tag == tagBool || tag == tagString && n.Style == 0) && n.Decode(&flag) == nil:
		d.out.WriteString(strconv.FormatBool(flag))
	case tag != tagFloat && tag != "!!int", !d.exactNumbers && lossy.MatchString(n.Value):
		d.quote(n.Value)
	case json.Valid([]byte(n.Value)):
		d.out.WriteString(n.Value)
	case n.Decode(&number) == nil && json.Valid(fmt.Append(nil, number)):
		fmt.Fprint(&d.out, number)
	default:
		d.quote(n.Value)
	}
}

// choices are the values of an enum: a string type with a Values method, as the AWS SDK's have.
type choices []string

func choicesOf(t reflect.Type) encoding.TextUnmarshaler {
	method := reflect.Zero(t).MethodByName("Values")
	if !method.IsValid() {
		return nil
	}
	var c choices
	for _, value := range method.Call(nil)[0].Seq2() {
		c = append(c, value.String())
	}
	return c
}

func (c choices) UnmarshalText(data []byte) error {
	if !slices.Contains(c, string(data)) {
		return fmt.Errorf("%.60q is not allowed; %s", data, Suggest(strings.TrimSpace(string(data)), c))
	}
	return nil
}
