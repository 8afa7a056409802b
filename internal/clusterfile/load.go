// Package clusterfile reads a cluster file and the local files that it names, and writes one.
package clusterfile

import (
	"bytes"
	"cmp"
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
	// packed counts the bytes of local files so far.
	packed int
	// objects says which manifest has each object, and written which values file has each value.
	objects map[string]string
	written map[string]place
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

	l := &loader{Options: options, dir: filepath.Dir(path), problems: problems, objects: map[string]string{}, written: map[string]place{}}
	l.locate(&file)
	for _, p := range file.Check() {
		l.problems.Add(p.Path, "%s", p.Message)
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
	l.refuseLiterals(file, lines)
	l.checkSize(file)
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

const literalSecret = "holds a literal secret, which would be stored in Temporal's history; " + secrets.Advice

func (l *loader) literal(at, where string) {
	if !l.Encrypted {
		l.problems.Add(at, "%s %s", where, literalSecret)
	}
}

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
