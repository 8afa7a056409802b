// Package manifest reads Kubernetes objects from what kubectl accepts, and packs them for a request.
package manifest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// Errors for content past a limit.
var (
	ErrTooLarge = fmt.Errorf("it is larger than the limit of %d MiB for one item; split it into several", spec.MaxItemSize>>20)
	ErrTooMany  = fmt.Errorf("it has more than the limit of %d objects for one manifest; split it into several", spec.MaxObjects)
)

// HasExtension is true of the files that kubectl reads from a folder.
func HasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

// Split turns a stream of YAML or JSON documents into JSON, one value to each, as kubectl and Helm do.
func Split(data []byte) ([]json.RawMessage, error) { return split(new(strict.Anchors), data) }

// lineBreaks mends a lone CR, which the YAML parser takes for a line break and kubectl's search for --- does not.
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read is Split for one of a manifest's files, whose anchors count against one limit. It refuses objects with no ---
// between them, where kubectl keeps one and says nothing: a prune would then delete the others.
func Read(anchors *strict.Anchors, data []byte) ([]json.RawMessage, error) {
	data, err := strict.Text(data)
	if err != nil {
		return nil, err
	}
	if bytes.ContainsRune(data, '\r') {
		data = []byte(lineBreaks.Replace(string(data)))
	}
	documents, err := split(anchors, data)
	if err != nil {
		return nil, err
	}
	kinds, number := 0, 0
	for line := range bytes.Lines(data) {
		if number++; bytes.HasPrefix(line, []byte("---")) {
			kinds = 0
		} else if bytes.HasPrefix(line, []byte("kind:")) {
			kinds++
		}
		if kinds > 1 {
			return nil, fmt.Errorf("line %d: this is the document's second kind; put a line of --- between objects", number)
		}
	}
	return documents, nil
}

func split(anchors *strict.Anchors, data []byte) ([]json.RawMessage, error) {
	data, err := strict.Text(data)
	if err == nil {
		err = anchors.Check(data)
	}
	if err != nil {
		return nil, err
	}
	var documents []json.RawMessage
	for stream := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var document json.RawMessage
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, unreadable(data, len(documents)+1, err)
		case len(documents) == spec.MaxObjects:
			return nil, ErrTooMany
		case spec.Given(document):
			documents = append(documents, document)
		}
	}
}

// unreadable asks a second parser for the file's line and a fix. kubectl's counts from the start of each document.
func unreadable(data []byte, document int, err error) error {
	if !utilyaml.IsJSONBuffer(data) {
		if mistake := strict.Syntax(data); mistake != nil && mistake.Line > 0 {
			return fmt.Errorf("line %d: %s", mistake.Line, mistake.Message)
		}
	}
	return fmt.Errorf("document %d: %w", document, err)
}

// Objects decodes documents, opens Lists, and checks that each object can be applied.
func Objects(documents []json.RawMessage) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, document := range documents {
		var object unstructured.Unstructured
		if utiljson.Unmarshal(document, &object.Object) != nil {
			return nil, fmt.Errorf("document %d is not a Kubernetes object", i+1)
		}
		members := []*unstructured.Unstructured{&object}
		if object.IsList() {
			list, err := object.ToList()
			if err != nil {
				return nil, fmt.Errorf("document %d: %w", i+1, err)
			}
			members = nil
			for j := range list.Items {
				members = append(members, &list.Items[j])
			}
		}
		for _, member := range members {
			if err := check(member); err != nil {
				return nil, fmt.Errorf("document %d: %w", i+1, err)
			}
		}
		objects = append(objects, members...)
	}
	if len(objects) > spec.MaxObjects {
		return nil, ErrTooMany
	}
	return objects, nil
}

func check(object *unstructured.Unstructured) error {
	ref := RefOf(object)
	if ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
		return errors.New("an object needs apiVersion, kind and metadata.name, each as text")
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", field); err != nil {
			return fmt.Errorf("%s has %s that are not text; put their values in quotes", ref, field)
		}
	}
	data, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	if !ref.IsSecret() && secrets.Mentioned(string(data)) {
		return fmt.Errorf("%s has a secret reference, which only a Secret may hold; write $${ for plain text", ref)
	}
	if err := secrets.CheckJSON(data); err != nil {
		return fmt.Errorf("%s %w", ref, err)
	}
	return nil
}

// RefOf names an object.
func RefOf(object *unstructured.Unstructured) spec.ObjectRef {
	return spec.ObjectRef{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// HasLiteralSecret is true if the documents are unfit for an unencrypted history.
func HasLiteralSecret(documents []json.RawMessage) bool {
	return slices.ContainsFunc(documents, secrets.InObject)
}

// Pack compresses documents. The same objects give the same bytes, however they were written.
func Pack(documents []json.RawMessage) ([]byte, error) {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	lines := json.NewEncoder(zip)
	lines.SetEscapeHTML(false)
	for _, document := range documents {
		var canonical any
		if err := errors.Join(utiljson.Unmarshal(document, &canonical), lines.Encode(canonical)); err != nil {
			return nil, err
		}
	}
	err := zip.Close()
	return out.Bytes(), err
}

// Unpack reads documents that are plain, gzipped, or in a gzipped tar archive.
func Unpack(data []byte) ([]json.RawMessage, error) {
	if zip, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		if data, err = ReadAll(zip); err != nil {
			return nil, err
		}
	}
	archive := tar.NewReader(bytes.NewReader(data))
	header, err := archive.Next()
	if err != nil {
		return Read(new(strict.Anchors), data)
	}
	var documents []json.RawMessage
	var anchors strict.Anchors
	for ; err == nil; header, err = archive.Next() {
		// On a Mac, tar keeps a file's attributes beside it as ._NAME.
		if header.Typeflag != tar.TypeReg || !HasExtension(header.Name) || strings.HasPrefix(path.Base(header.Name), "._") {
			continue
		}
		content, err := ReadAll(archive)
		if err != nil {
			return nil, err
		}
		more, err := Read(&anchors, content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
		documents = append(documents, more...)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return documents, nil
}

// ReadAll stops at the limit for one item.
func ReadAll(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, spec.MaxItemSize+1))
	if len(data) > spec.MaxItemSize {
		return nil, ErrTooLarge
	}
	return data, err
}
