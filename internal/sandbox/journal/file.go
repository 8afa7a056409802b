package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
)

// Read returns the records in a journal file. It skips a last line with no newline, which the sandbox may still be
// writing. It also skips lines that lack any of the given texts, which is quicker than decoding them.
func Read[T any](path string, texts ...string) ([]T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read journal: %w", err)
	}
	var records []T
	number := 0
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		number++
		if slices.ContainsFunc(texts, func(text string) bool { return !bytes.Contains(line, []byte(text)) }) {
			continue
		}
		var record T
		if err := json.Unmarshal(line, &record); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, number, err)
		}
		records = append(records, record)
	}
	return records, nil
}

// Writer appends records to one file. It is safe for concurrent use.
type Writer[T any] struct {
	mu   sync.Mutex
	file *os.File
	err  error
}

// Create starts an empty file at path.
func Create[T any](path string) (*Writer[T], error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("create journal: %w", err)
	}
	return &Writer[T]{file: file}, nil
}

// Append writes a record, which readers can see once it returns. Close reports the first failure.
func (w *Writer[T]) Append(record T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := json.NewEncoder(w.file).Encode(record); err != nil && w.err == nil {
		w.err = fmt.Errorf("write journal: %w", err)
	}
}

// Close closes the file. It returns an error if any record was lost.
func (w *Writer[T]) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.file.Close(); w.err == nil {
		return err
	}
	return w.err
}
