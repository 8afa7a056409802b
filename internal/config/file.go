// Package config reads cluster, upgrade and fleet files, with the local files that they name, and writes cluster
// files.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

// File is the content of a file of any kind. It is read once, since standard input cannot be read twice.
type File struct {
	path string
	data []byte
}

// Read reads the file at path, or standard input if path is "-".
func Read(path string) (File, error) {
	data, err := readFile(path, spec.MaxFileSize,
		"move inline objects and values into files of their own, or split a fleet")
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return File{path, data}, nil
}

// NewFile returns a file that is in memory. path is its name in errors.
func NewFile(path string, data []byte) (File, error) {
	if len(data) > spec.MaxFileSize {
		return File{}, fmt.Errorf("%s: it is larger than the limit of %d MiB", path, spec.MaxFileSize>>20)
	}
	return File{path, data}, nil
}

// Path returns the file's name.
func (f File) Path() string { return f.path }

// Tree parses a file in another tool's format.
func (f File) Tree() (*strict.Value, error) {
	root, problems := strict.Tree(f.data)
	return root, problems.In(f.path, nil).Err()
}

// readFile reads a file, or standard input for "-". fix is the advice for a file that is over limit bytes.
func readFile(path string, limit int, fix string) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, simplifyFileError(err)
		}
		defer file.Close()
	}
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.LimitReader(file, int64(limit)+1)); err != nil {
		return nil, simplifyFileError(err)
	}
	if data.Len() > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; %s", limit>>20, fix)
	}
	return data.Bytes(), nil
}

// simplifyFileError strips the system call and the path from a file error, since the caller names the file.
func simplifyFileError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("there is no such file or folder; check the path")
	}
	if errors.Is(err, syscall.EISDIR) {
		return errors.New("it is a folder; give a file")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

func requireAPIVersionAndKind(ps *strict.Problems, apiVersion, kind, want string) {
	if apiVersion == "" {
		ps.Add("apiVersion", "is missing; give %s", api.APIVersion)
	}
	if kind == "" {
		ps.Add("kind", "is missing; give %s", want)
	}
}
