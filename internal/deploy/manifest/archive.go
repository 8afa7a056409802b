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
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
)

// Pack returns the documents as gzipped JSON lines. The same objects give the same bytes, however they were written.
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

// Unpack returns the documents in a manifest file or a tar archive of them. Either may be gzipped.
func Unpack(data []byte) ([]json.RawMessage, error) {
	if isGzip(data) {
		var err error
		data, err = gunzip(data)
		if err != nil {
			return nil, err
		}
	}
	if isTar(data) {
		return readTar(data)
	}
	return Read(new(strict.Anchors), data)
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte("\x1f\x8b")) }

// isTar reports whether data has the magic number of a POSIX or a GNU tar header. Both hold a NUL, so text never does.
func isTar(data []byte) bool {
	const magicOffset = 257
	magic := data[min(magicOffset, len(data)):]
	return bytes.HasPrefix(magic, []byte("ustar\x00")) || bytes.HasPrefix(magic, []byte("ustar  \x00"))
}

func gunzip(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return ReadAll(reader)
}

// readTar returns the documents of every manifest file in an archive.
func readTar(data []byte) ([]json.RawMessage, error) {
	var documents []json.RawMessage
	var anchors strict.Anchors
	for archive := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		// On macOS, tar stores a file's attributes beside it as ._NAME.
		if header.Typeflag != tar.TypeReg || !HasExtension(header.Name) ||
			strings.HasPrefix(path.Base(header.Name), "._") {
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
}

// ReadAll is io.ReadAll, but returns ErrTooLarge for more than the size limit of one item.
func ReadAll(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, spec.MaxItemSize+1))
	if len(data) > spec.MaxItemSize {
		return nil, ErrTooLarge
	}
	return data, err
}
