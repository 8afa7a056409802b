package config

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
)

// kustomizeMutex is held while http.DefaultTransport is replaced, which is the only way to see kustomize's downloads.
var kustomizeMutex sync.Mutex

// buildKustomization builds the kustomization in dir, and returns its output as one file.
func buildKustomization(dir string) ([]localFile, error) {
	kustomizeMutex.Lock()
	defer kustomizeMutex.Unlock()
	sources := &checkedSources{FileSystem: filesys.MakeFsOnDisk(), transport: http.DefaultTransport}
	http.DefaultTransport = sources
	defer func() { http.DefaultTransport = sources.transport }()

	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(sources, dir)
	// After a read fails, kustomize tries the name as a folder and as a repository, and reports those errors instead.
	if err := cmp.Or(sources.firstErr, err); err != nil {
		return nil, err
	}
	data, err := resources.AsYaml()
	if len(data) > spec.MaxItemSize {
		return nil, manifest.ErrTooLarge
	}
	return []localFile{{dir, data}}, err
}

// checkedSources checks the anchors in every file that kustomize reads or downloads, since kustomize has no limit.
type checkedSources struct {
	filesys.FileSystem
	transport http.RoundTripper
	anchors   strict.Anchors
	firstErr  error
}

func (k *checkedSources) ReadFile(name string) ([]byte, error) {
	data, err := k.FileSystem.ReadFile(name)
	if err == nil {
		err = k.checkAnchors(name, data)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (k *checkedSources) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := k.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := reply.Body
	defer body.Close()
	data, err := manifest.ReadAll(body)
	if err == nil {
		err = k.checkAnchors(request.URL.String(), data)
	}
	if err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(data))
	return reply, nil
}

// embeddedYAMLFields are the fields of a kustomization, or of a plugin's configuration, whose strings
// are parsed as YAML.
var embeddedYAMLFields = []string{
	"patch", "patches", "patchesStrategicMerge", "jsonOp", "generators", "transformers", "validators",
}

// checkAnchors returns an error, and keeps the first one, if a file takes the anchors over their limit. A file that
// does not parse passes: it may be a generator's content, and otherwise kustomize reports it.
func (k *checkedSources) checkAnchors(name string, data []byte) error {
	if err := k.anchors.CheckEmbedded(data, embeddedYAMLFields); err != nil {
		k.firstErr = cmp.Or(k.firstErr, fmt.Errorf("%s: %w", name, err))
	}
	return k.firstErr
}
