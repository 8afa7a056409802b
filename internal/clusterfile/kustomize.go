package clusterfile

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// building is held while http.DefaultTransport is replaced, which is kustomize's only hook for a remote file.
var building sync.Mutex

func kustomize(dir string) ([]localFile, error) {
	building.Lock()
	defer building.Unlock()
	sources := &kustomizeSources{FileSystem: filesys.MakeFsOnDisk(), web: http.DefaultTransport}
	http.DefaultTransport = sources
	defer func() { http.DefaultTransport = sources.web }()

	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(sources, dir)
	// After a refusal kustomize tries the name as a folder and as a repository, and reports those failures.
	if err := cmp.Or(sources.refusal, err); err != nil {
		return nil, err
	}
	data, err := resources.AsYaml()
	if len(data) > spec.MaxItemSize {
		return nil, manifest.ErrTooLarge
	}
	return []localFile{{dir, data}}, err
}

// kustomizeSources checks every file that kustomize reads, since it expands anchors with no limit at all.
type kustomizeSources struct {
	filesys.FileSystem
	web     http.RoundTripper
	anchors strict.Anchors
	refusal error
}

func (k *kustomizeSources) ReadFile(name string) ([]byte, error) {
	data, err := k.FileSystem.ReadFile(name)
	if err == nil {
		err = k.check(name, data)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (k *kustomizeSources) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := k.web.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := reply.Body
	defer body.Close()
	data, err := manifest.ReadAll(body)
	if err == nil {
		err = k.check(request.URL.String(), data)
	}
	if err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(data))
	return reply, nil
}

// embeddedYAMLFields are the fields of a kustomization, or of a plugin's configuration, whose strings are parsed as YAML.
var embeddedYAMLFields = []string{"patch", "patches", "patchesStrategicMerge", "jsonOp", "generators", "transformers", "validators"}

// check returns an error, and keeps the first one, if a file takes the anchors over their limit. A file that does not
// parse passes: it may be a generator's content, and otherwise kustomize reports it.
func (k *kustomizeSources) check(name string, data []byte) error {
	if err := k.anchors.CheckEmbedded(data, embeddedYAMLFields); err != nil {
		k.refusal = cmp.Or(k.refusal, fmt.Errorf("%s: %w", name, err))
	}
	return k.refusal
}
