package config

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/workflows/api"
)

// loadRelease packs a release's local chart, and merges its values files.
func (l *loader) loadRelease(at string, r *api.Release) {
	if r.Content != "" {
		l.problems.Add(at+".content", "is filled in by eksflow; give chart")
	}
	if r.IsLocal() && r.Chart != "" && !l.isTooLarge() {
		l.loadChart(at+".chart", r)
	}
	if len(r.ValuesFiles) > 0 {
		l.mergeValues(at, r)
	}
}

// loadChart packs a local chart, and checks the files in it that are not templated.
func (l *loader) loadChart(at string, r *api.Release) {
	path := l.resolvePath(r.Chart)
	if _, err := os.Stat(path); err != nil {
		l.problems.Add(at, "%s: %v, or give repo for a chart in a repository", path, simplifyFileError(err))
		return
	}
	chart, plain, err := helm.Pack(path)
	if err != nil {
		l.problems.Add(at, "%s: %v", path, err)
		return
	}
	for _, name := range spec.SortedKeys(plain) {
		documents, err := manifest.Split(plain[name])
		if errors.Is(err, strict.ErrAnchors) { // Helm reports other errors, if it renders this file.
			l.problems.Add(at, "%s: %v", filepath.Join(path, name), err)
		} else if manifest.HasLiteralSecret(documents) {
			l.reportLiteralSecret(at, "a Secret in "+filepath.Join(path, name))
		}
	}
	r.Content = l.pack(chart)
}
