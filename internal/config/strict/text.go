package strict

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a file's content as UTF-8 with no byte order mark. A file is UTF-8 unless its mark says UTF-16.
func Text(data []byte) ([]byte, error) {
	decoded, err := decodeBOM(data)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(decoded) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf(
				"line %d is not text in UTF-8, or in UTF-16 with a byte order mark; save the file as UTF-8", number)
		}
	}
	return decoded, nil
}

// decodeBOM decodes data as its byte order mark says. Data with no mark is returned unchanged.
func decodeBOM(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded, err
}
