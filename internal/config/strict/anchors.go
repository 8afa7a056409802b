package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// maxAliasBytes is how much YAML aliases may add to the input when they are expanded.
	maxAliasBytes = 8 << 20
	// nodeCost is the size counted for each value besides its text. Parsers use far more memory per node than per byte.
	nodeCost = 64
)

// ErrAnchors is returned for YAML that would exhaust memory if its aliases were expanded.
var ErrAnchors = fmt.Errorf("with its anchors expanded, it grows by more than the limit of %d MiB or %d values; "+
	"use fewer anchors, and none inside itself", maxAliasBytes>>20, maxAliasBytes/nodeCost)

// Anchors measures how much aliases add to a set of YAML files, without expanding them. Use it before a library parses
// YAML: libraries limit the number of aliases at best, not their expanded size. The zero value is ready to use.
type Anchors struct {
	added int
	// sizes holds the expanded size of each anchored value. The parser lets a document use an earlier one's anchors.
	sizes map[*yaml.Node]int
}

// CheckAnchors is Anchors.Check for a single file.
func CheckAnchors(data []byte) error { return new(Anchors).Check(data) }

// Check adds a file to the total, and returns ErrAnchors once the total is over the limit. A file that has aliases and
// does not parse cannot be measured, so it returns a *SyntaxError.
func (a *Anchors) Check(data []byte) error {
	data, err := decodeBOM(data) // YAML parsers read UTF-16 too.
	if err != nil {
		return err
	}
	if !mayHaveAlias(data) {
		return nil
	}
	a.sizes = nil // Anchors do not reach across files, so earlier files' nodes can be freed.
	for document, err := range parseDocuments(data) {
		if err != nil {
			return NewSyntaxError(data, err)
		}
		if err := a.add(document); err != nil {
			return err
		}
	}
	return nil
}

// CheckEmbedded is Check for a file in which the named fields hold strings that are parsed as YAML in turn. It ignores
// syntax errors, since neither the file nor those strings have to be YAML.
func (a *Anchors) CheckEmbedded(data []byte, fields []string) error {
	for document, err := range parseDocuments(data) {
		if err != nil {
			break
		}
		if err := a.add(document); err != nil {
			return err
		}
		if err := a.checkFields(document, fields, false); err != nil {
			return err
		}
	}
	return nil
}

// checkFields calls CheckEmbedded on each string of the named fields below n. inField is set if n is in such a field.
func (a *Anchors) checkFields(n *yaml.Node, fields []string, inField bool) error {
	if value := resolveAlias(n); inField && value.Kind == yaml.ScalarNode {
		return a.CheckEmbedded([]byte(value.Value), fields)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode {
			inField = i%2 == 1 && slices.Contains(fields, n.Content[i-1].Value)
		}
		if err := a.checkFields(child, fields, inField); err != nil {
			return err
		}
	}
	return nil
}

// add adds a document's aliases to the total, and returns ErrAnchors if that is over the limit.
func (a *Anchors) add(document *yaml.Node) error {
	if a.sizes == nil {
		a.sizes = map[*yaml.Node]int{}
	}
	a.measure(document)
	if a.added > maxAliasBytes {
		return ErrAnchors
	}
	return nil
}

// measure adds the aliases below n to the total, and returns n's size with them expanded.
func (a *Anchors) measure(n *yaml.Node) int {
	if n.Kind == yaml.AliasNode {
		size, known := a.sizes[n.Alias]
		if !known { // The alias is inside its own anchor.
			size = maxAliasBytes + 1
		}
		a.added += size
		return size
	}
	size := nodeCost + len(n.Value)
	for i := 0; i < len(n.Content) && a.added <= maxAliasBytes; i++ {
		size += a.measure(n.Content[i])
	}
	if n.Anchor != "" {
		a.sizes[n] = size
	}
	return size
}

var anchorName = regexp.MustCompile(`^[\w-]+`)

// mayHaveAlias reports whether some &name is followed by *name. Few real files have that, so most are
// never parsed here.
func mayHaveAlias(data []byte) bool {
	anchors := map[string]bool{}
	for rest := data; ; {
		at := bytes.IndexAny(rest, "&*")
		if at < 0 {
			return false
		}
		name := string(anchorName.Find(rest[at+1:]))
		if rest[at] == '*' && anchors[name] {
			return !isJSONStream(data)
		}
		if rest[at] == '&' && name != "" {
			anchors[name] = true
		}
		rest = rest[at+1:]
	}
}

// isJSONStream reports whether data is a series of JSON objects, which has no aliases and need not be valid YAML.
func isJSONStream(data []byte) bool {
	for stream := json.NewDecoder(bytes.NewReader(data)); ; {
		if err := stream.Decode(new(struct{})); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
