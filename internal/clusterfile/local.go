package clusterfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

func (l *loader) manifest(at string, m *spec.Manifest) {
	if m.Content != "" {
		l.problems.Add(at+".content", "is filled in by eksflow; give path")
	}
	if len(m.Objects) > 0 {
		l.checkObjects(at+".objects", "", m, m.Objects)
	}
	if m.Path == "" || l.full() {
		return
	}
	at += ".path"
	files, err := readManifests(l.path(m.Path), m.Recursive)
	if err != nil {
		l.problems.Add(at, "%s: %v", l.path(m.Path), err)
		return
	}
	var all []json.RawMessage
	var anchors strict.Anchors
	for _, file := range files {
		documents, err := manifest.Read(&anchors, file.data)
		if err != nil {
			l.problems = append(l.problems, strict.Problem{Path: at, Message: fmt.Sprintf("%s: %v", file.name, err)})
			return
		}
		if manifest.HasLiteralSecret(documents) {
			l.literal(at, "a Secret in "+file.name)
		}
		l.checkObjects(at, file.name+": ", m, documents)
		all = append(all, documents...)
	}
	packed, err := manifest.Pack(all)
	switch {
	case err != nil:
		l.problems.Add(at, "%v", err)
	case len(all) == 0:
		l.problems.Add(at, "%s has no Kubernetes objects; a folder's files must end in .yaml, .yml or .json", l.path(m.Path))
	case len(all) > spec.MaxObjects:
		l.problems.Add(at, "%v", manifest.ErrTooMany)
	}
	m.Content = l.pack(packed)
}

// checkObjects also finds an object that two manifests would take from each other on every run.
func (l *loader) checkObjects(at, where string, m *spec.Manifest, documents []json.RawMessage) {
	objects, err := manifest.Objects(documents)
	if err != nil {
		l.problems.Add(at, "%s%v", where, err)
	}
	for _, object := range objects {
		ref := manifest.RefOf(object)
		ref.Namespace = cmp.Or(ref.Namespace, m.Namespace)
		if first, taken := l.objects[ref.Key()]; taken {
			l.problems.Add(at, "%s%s is also in manifest %s; keep one", where, ref, first)
		}
		l.objects[ref.Key()] = m.Name
	}
}

type localFile struct {
	name string
	data []byte
}

// readManifests reads what kubectl apply -f would, or -k if the folder has a kustomization.
func readManifests(root string, recursive bool) ([]localFile, error) {
	if slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(root)) {
		root = filepath.Dir(root)
	}
	info, err := os.Stat(root)
	if err != nil {
		return nil, plainly(err)
	}
	names := []string{root}
	if info.IsDir() {
		for _, name := range konfig.RecognizedKustomizationFileNames() {
			if _, err := os.Stat(filepath.Join(root, name)); err == nil {
				return kustomize(root)
			}
		}
		if names, err = manifestsIn(root, recursive); err != nil {
			return nil, err
		}
	}
	var files []localFile
	size := 0
	for _, name := range names {
		data, err := readFile(name, spec.MaxItemSize, "split it into several manifests")
		if err != nil {
			return nil, err
		}
		if size += len(data); size > spec.MaxItemSize {
			return nil, manifest.ErrTooLarge
		}
		files = append(files, localFile{name, data})
	}
	return files, nil
}

func manifestsIn(root string, recursive bool) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && !recursive:
			return fs.SkipDir
		case !entry.IsDir() && manifest.HasExtension(name):
			names = append(names, filepath.Join(root, name))
		}
		return err
	})
	return names, err
}

func (l *loader) release(at string, r *spec.Release) {
	if r.Content != "" {
		l.problems.Add(at+".content", "is filled in by eksflow; give chart")
	}
	if r.IsLocal() && r.Chart != "" && !l.full() {
		l.chart(at+".chart", r)
	}
	if len(r.ValuesFiles) > 0 {
		l.mergeValues(at, r)
	}
}

func (l *loader) chart(at string, r *spec.Release) {
	path := l.path(r.Chart)
	if _, err := os.Stat(path); err != nil {
		l.problems.Add(at, "%s: %v, or give repo for a chart in a repository", path, plainly(err))
		return
	}
	chart, plain, err := helm.Pack(path)
	if err != nil {
		l.problems.Add(at, "%s: %v", path, err)
		return
	}
	for _, name := range spec.SortedKeys(plain) {
		documents, err := manifest.Split(plain[name])
		if errors.Is(err, strict.ErrAnchors) { // Other mistakes are for Helm to report, if it renders this file.
			l.problems.Add(at, "%s: %v", filepath.Join(path, name), err)
		} else if manifest.HasLiteralSecret(documents) {
			l.literal(at, "a Secret in "+filepath.Join(path, name))
		}
	}
	r.Content = l.pack(chart)
}
