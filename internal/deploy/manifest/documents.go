// Package manifest reads Kubernetes objects from the formats that kubectl accepts, and packs them for a request.
package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
)

// Errors for content that is over a limit.
var (
	ErrTooLarge = fmt.Errorf("it is larger than the limit of %d MiB for one item; split it into several",
		spec.MaxItemSize>>20)
	ErrTooMany = fmt.Errorf("it has more than the limit of %d objects for one manifest; split it into several",
		spec.MaxObjects)
)

// HasExtension reports whether kubectl would read a file with this name from a folder.
func HasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

// Split converts a stream of YAML or JSON documents to JSON, as kubectl and Helm do. It drops empty documents.
func Split(data []byte) ([]json.RawMessage, error) {
	data, err := normalize(data)
	if err != nil {
		return nil, err
	}
	return decodeStream(new(strict.Anchors), data)
}

// Read is Split for one file of a manifest, whose files share one limit on anchors. It also rejects objects with no ---
// between them. kubectl silently keeps only one of those, and a prune would then delete the others.
func Read(anchors *strict.Anchors, data []byte) ([]json.RawMessage, error) {
	data, err := normalize(data)
	if err != nil {
		return nil, err
	}
	documents, err := decodeStream(anchors, data)
	if err != nil {
		return nil, err
	}
	if err := checkOneKindPerDocument(data); err != nil {
		return nil, err
	}
	return documents, nil
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// normalize returns a file as UTF-8 with LF line endings. The YAML parser takes a lone CR as a line break, but
// kubectl's search for --- does not.
func normalize(data []byte) ([]byte, error) {
	data, err := strict.Text(data)
	if bytes.ContainsRune(data, '\r') {
		data = []byte(lineBreaks.Replace(string(data)))
	}
	return data, err
}

// decodeStream decodes the sections between --- lines one at a time. Parsers count lines from the start of a section,
// so this is where an error gets its line in the file.
func decodeStream(anchors *strict.Anchors, data []byte) ([]json.RawMessage, error) {
	var documents []json.RawMessage
	sections := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for firstLine := 1; ; {
		section, err := sections.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, fmt.Errorf("after line %d: %w; put --- on a line of its own", firstLine, err)
		}
		err = anchors.Check(section)
		if err == nil {
			documents, err = appendDocuments(documents, section)
		}
		if syntax, ok := errors.AsType[*strict.SyntaxError](err); ok {
			syntax.Line = firstLine + max(syntax.Line-1, 0)
		}
		if err != nil {
			return nil, err
		}
		firstLine += countLineBreaks(section) + 1 // The reader drops the --- line.
	}
}

// appendDocuments decodes a section, which is one YAML document or a series of JSON values, with kubectl's decoder.
func appendDocuments(documents []json.RawMessage, section []byte) ([]json.RawMessage, error) {
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(section), 4096); ; {
		var document json.RawMessage
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, newSyntaxError(section, err)
		case !spec.IsGiven(document):
		case len(documents) == spec.MaxObjects:
			return nil, ErrTooMany
		default:
			documents = append(documents, document)
		}
	}
}

// newSyntaxError converts an error from kubectl's decoder into one with a line in the section.
func newSyntaxError(section []byte, err error) *strict.SyntaxError {
	if _, isYAML := errors.AsType[utilyaml.YAMLSyntaxError](err); isYAML {
		return strict.NewSyntaxError(section, err)
	}
	if wrapped, ok := errors.AsType[utilyaml.JSONSyntaxError](err); ok {
		err = wrapped.Err
	}
	offset := len(section) - 1 // An unexpected end has no offset.
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = min(offset, int(syntax.Offset))
	}
	return &strict.SyntaxError{
		Line:    1 + countLineBreaks(section[:offset]),
		Message: "not valid JSON: " + err.Error() + "; check the commas, quotes and brackets near here",
	}
}

func countLineBreaks(data []byte) int { return bytes.Count(data, []byte("\n")) }

// checkOneKindPerDocument returns an error at a second top-level kind between two --- lines.
func checkOneKindPerDocument(data []byte) error {
	hasKind := false
	number := 0
	for line := range bytes.Lines(data) {
		number++
		switch {
		case bytes.HasPrefix(line, []byte("---")):
			hasKind = false
		case !bytes.HasPrefix(line, []byte("kind:")):
		case hasKind:
			return fmt.Errorf("line %d: this is the document's second kind; put a line of --- between objects", number)
		default:
			hasKind = true
		}
	}
	return nil
}
