package clusterfile

import (
	"encoding/json"
	"fmt"

	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// LoadJob reads the file of a health check.
func LoadJob(path string) (json.RawMessage, error) {
	data, err := readFile(path, spec.MaxFileSize, "move its script into an image or a ConfigMap")
	var documents []json.RawMessage
	if err == nil {
		documents, err = manifest.Read(new(strict.Anchors), data)
	}
	if err == nil && len(documents) != 1 {
		err = fmt.Errorf("it holds %d objects; give a file with one Job", len(documents))
	}
	if err == nil {
		_, err = spec.ParseJob(documents[0])
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return documents[0], nil
}
