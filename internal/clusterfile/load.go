// Package clusterfile reads a cluster file and the local files that it names, and writes one.
package clusterfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// Options come from the command line.
type Options struct {
	// Override replaces what the file says, where it is set.
	Override spec.ClusterRef
	// Region is for a file that names none.
	Region string
	// Encrypted allows literal secrets.
	Encrypted bool
}

// loader gathers every problem in a file and in those that it names.
type loader struct {
	Options
	dir      string
	problems strict.Problems
	// inline counts compressed bytes so far, and objects says which manifest has each object.
	inline  int
	objects map[string]string
}

// Cluster returns a spec that holds its local files.
func (f File) Cluster(options Options) (spec.Cluster, error) {
	var file spec.Cluster
	path, data := f.path, f.data
	lines, problems := strict.YAML(data, &file)
	switch {
	case lines == nil:
		return file, problems.In(path, nil)
	case strings.HasPrefix(file.APIVersion, "eksctl.io/"), file.Kind == "ClusterConfig":
		return file, fmt.Errorf("%s: this is an eksctl file, which eksflow does not read. For a cluster that exists, write its file with: eksflow import NAME", path)
	case file.Kind == spec.FleetKind:
		return file, fmt.Errorf("%s: this is a fleet file; give it to: eksflow fleet upgrade", path)
	case file.APIVersion != spec.APIVersion && len(problems) > 0 && file.Kind != spec.ClusterKind, len(lines) == 0:
		return file, fmt.Errorf("%s: this is not a cluster file, which begins with apiVersion: %s and kind: %s", path, spec.APIVersion, spec.ClusterKind)
	}

	l := &loader{Options: options, dir: filepath.Dir(path), problems: problems, objects: map[string]string{}}
	l.locate(&file)
	for _, p := range file.Check() {
		l.problems.Add(p.Path, "%s", p.Message)
	}
	for _, at := range file.LiteralSecrets() {
		l.literal(at, "it")
	}
	if items := file.Items(); len(items) <= spec.MaxItems {
		for _, item := range items {
			if item.Manifest != nil {
				l.manifest(item.Path, item.Manifest)
			} else if item.Release != nil {
				l.release(item.Path, item.Release)
			}
		}
	}
	if request, err := json.Marshal(file); len(l.problems) == 0 && (err != nil || len(request) > spec.MaxRequest) {
		l.problems.Add("", "with its local files and values it makes a request of %d bytes, and the limit is %d; %s", len(request), spec.MaxRequest, wayAround)
	}
	return file, l.problems.In(path, lines).Err()
}

func (l *loader) locate(file *spec.Cluster) {
	requireHead(&l.problems, file.APIVersion, file.Kind, spec.ClusterKind)
	if guard := l.Override.Account; guard != "" && file.Account != "" && guard != file.Account {
		l.problems.Add("account", "is %s, but --account is %s; make them agree", file.Account, guard)
	}
	file.Name, file.Region = cmp.Or(l.Override.Name, file.Name), cmp.Or(l.Override.Region, file.Region, l.Region)
	file.Account, file.AssumeRole = cmp.Or(l.Override.Account, file.Account), cmp.Or(l.Override.AssumeRole, file.AssumeRole)
}

func (l *loader) literal(at, where string) {
	if !l.Encrypted {
		l.problems.Add(at, "%s holds a literal secret, which would be stored in Temporal's history; %s", where, secrets.Advice)
	}
}

const wayAround = "publish the largest at an https, s3 or oci address, and give that with a digest"

// pack counts local content against the limit.
func (l *loader) pack(at string, data []byte) spec.Packed {
	if l.inline += len(data); l.inline > spec.MaxInline {
		l.problems.Add(at, "with this, local files come to %d KiB once compressed, and the limit is %d KiB; %s", l.inline>>10, spec.MaxInline>>10, wayAround)
	}
	return spec.Pack(data)
}

// full is true once the limit has been reported, and reading more would only take time.
func (l *loader) full() bool { return l.inline > spec.MaxInline }

// path is relative to the cluster file.
func (l *loader) path(name string) string {
	if name = filepath.FromSlash(strings.ReplaceAll(name, `\`, "/")); filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(l.dir, name)
}

func readFile(path string, limit int, fix string) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, plainly(err)
		}
		defer file.Close()
	}
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.LimitReader(file, int64(limit)+1)); err != nil {
		return nil, plainly(err)
	}
	if data.Len() > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; %s", limit>>20, fix)
	}
	return data.Bytes(), nil
}

// plainly drops the system call and the path, which the caller names.
func plainly(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("there is no such file or folder; check the path")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
