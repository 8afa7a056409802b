package config

import (
	"encoding/json"
	"fmt"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
)

// LoadJob reads and validates the file of a health check's Job.
func LoadJob(path string) (json.RawMessage, error) {
	job, err := readJob(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return job, nil
}

func readJob(path string) (json.RawMessage, error) {
	data, err := readFile(path, spec.MaxFileSize, "move its script into an image or a ConfigMap")
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Read(new(strict.Anchors), data)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("it holds %d objects; give a file with one Job", len(documents))
	}
	_, err = validate.ParseJob(documents[0])
	return documents[0], err
}
