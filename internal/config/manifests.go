package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// loadManifest validates a manifest's objects, and packs those from its local path into its content.
func (l *loader) loadManifest(at string, m *api.Manifest) {
	if m.Content != "" {
		l.problems.Add(at+".content", "is filled in by eksflow; give path")
	}
	if len(m.Objects) > 0 {
		l.checkObjects(at+".objects", "", m, m.Objects)
	}
	if m.Path == "" || l.isTooLarge() {
		return
	}
	at += ".path"
	files, err := readManifests(l.resolvePath(m.Path), m.Recursive)
	if err != nil {
		l.problems.Add(at, "%s: %v", l.resolvePath(m.Path), err)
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
			l.reportLiteralSecret(at, "a Secret in "+file.name)
		}
		l.checkObjects(at, file.name+": ", m, documents)
		for i, document := range documents {
			if err := variables.Check(document, l.checkRole); err != nil {
				l.problems.Add(at, "%s: document %d: %v", file.name, i+1, err)
			}
		}
		all = append(all, documents...)
	}
	packed, err := manifest.Pack(all)
	switch {
	case err != nil:
		l.problems.Add(at, "%v", err)
	case len(all) == 0:
		l.problems.Add(at, "%s has no Kubernetes objects; a folder's files must end in .yaml, .yml or .json",
			l.resolvePath(m.Path))
	case len(all) > spec.MaxObjects:
		l.problems.Add(at, "%v", manifest.ErrTooMany)
	}
	m.Content = l.pack(packed)
}

// checkObjects validates a manifest's objects. It also reports an object that is in two manifests, since they would
// overwrite each other on every run.
func (l *loader) checkObjects(at, where string, m *api.Manifest, documents []json.RawMessage) {
	objects, err := manifest.Objects(documents)
	if err != nil {
		l.problems.Add(at, "%s%v", where, err)
	}
	for _, object := range objects {
		ref := manifest.RefOf(object)
		ref.Namespace = cmp.Or(ref.Namespace, m.Namespace)
		if first, taken := l.manifestOfObject[ref.Key()]; taken {
			l.problems.Add(at, "%s%s is also in manifest %s; keep one", where, ref, first)
		}
		l.manifestOfObject[ref.Key()] = m.Name
	}
}

type localFile struct {
	name string
	data []byte
}

// readManifests reads the files that kubectl apply -f would, or builds the folder like -k if it has a kustomization.
func readManifests(root string, recursive bool) ([]localFile, error) {
	if slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(root)) {
		root = filepath.Dir(root)
	}
	info, err := os.Stat(root)
	if err != nil {
		return nil, simplifyFileError(err)
	}
	names := []string{root}
	if info.IsDir() {
		for _, name := range konfig.RecognizedKustomizationFileNames() {
			if _, err := os.Stat(filepath.Join(root, name)); err == nil {
				return buildKustomization(root)
			}
		}
		if names, err = listManifestFiles(root, recursive); err != nil {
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
		size += len(data)
		if size > spec.MaxItemSize {
			return nil, manifest.ErrTooLarge
		}
		files = append(files, localFile{name, data})
	}
	return files, nil
}

func listManifestFiles(root string, recursive bool) (names []string, err error) {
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
