package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const (
	// maxAliased is how much YAML's aliases may add to what was written.
	maxAliased = 8 << 20
	// nodeCost is what a value counts for besides its text. Parsers spend far more on a node than on a byte.
	nodeCost = 64
)

// ErrAnchors refuses YAML that would exhaust memory.
var ErrAnchors = fmt.Errorf("with its anchors expanded, it grows by more than the limit of %d MiB or %d values; "+
	"use fewer anchors, and none inside itself", maxAliased>>20, maxAliased/nodeCost)

// Anchors measures what aliases add to some YAML files, without expanding them. Call it before a library parses YAML:
// they limit the number of aliases at best, and not the size of what an alias stands for. The zero value is ready to use.
type Anchors struct {
	added int
	// sizes are those of the anchored values. The parser lets a document use an earlier one's.
	sizes map[*yaml.Node]int
}

// CheckAnchors is Anchors.Check for one file.
func CheckAnchors(data []byte) error { return new(Anchors).Check(data) }

// Check returns ErrAnchors once the files so far are past the limit. A file with anchors that does not parse cannot be
// measured, so that is an error too.
func (a *Anchors) Check(data []byte) error {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) { // Parsers read UTF-16 too.
		var err error
		if data, err = Text(data); err != nil {
			return err
		}
	}
	if !hasAlias(data) || isJSON(data) {
		return nil
	}
	a.sizes = map[*yaml.Node]int{}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			mistake := syntaxProblem(data, err)
			return fmt.Errorf("line %d: %s", mistake.Line, mistake.Message)
		}
		if a.measure(&document); a.added > maxAliased {
			return ErrAnchors
		}
	}
}

var anchorName = regexp.MustCompile(`^[\w-]+`)

// hasAlias is false of nearly all real files, which spares them a second parse.
func hasAlias(data []byte) bool {
	anchors := map[string]bool{}
	for at := bytes.IndexAny(data, "&*"); at >= 0; at = bytes.IndexAny(data, "&*") {
		mark, name := data[at], string(anchorName.Find(data[at+1:]))
		if mark == '*' && anchors[name] {
			return true
		}
		if mark == '&' && name != "" {
			anchors[name] = true
		}
		data = data[at+1:]
	}
	return false
}

// isJSON is true of a stream of JSON objects, which has no anchors, and which need not be valid YAML.
func isJSON(data []byte) bool {
	for stream := json.NewDecoder(bytes.NewReader(data)); ; {
		if err := stream.Decode(new(struct{})); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// measure returns a value's size with its aliases expanded.
func (a *Anchors) measure(n *yaml.Node) int {
	if n.Kind == yaml.AliasNode {
		size, known := a.sizes[n.Alias]
		if !known { // The alias is inside its own anchor.
			size = maxAliased + 1
		}
		a.added += size
		return size
	}
	size := nodeCost + len(n.Value)
	for i := 0; i < len(n.Content) && a.added <= maxAliased; i++ {
		size += a.measure(n.Content[i])
	}
	if n.Anchor != "" {
		a.sizes[n] = size
	}
	return size
}
