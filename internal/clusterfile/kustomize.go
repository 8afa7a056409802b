package clusterfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"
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

// check passes a file that does not parse: it may be a generator's content, and otherwise kustomize reports it.
func (k *kustomizeSources) check(name string, data []byte) error {
	if errors.Is(k.anchors.Check(data), strict.ErrAnchors) {
		k.refusal = cmp.Or(k.refusal, fmt.Errorf("%s: %w", name, strict.ErrAnchors))
		return k.refusal
	}
	if !slices.ContainsFunc(inlineYAML, func(key string) bool { return bytes.Contains(data, []byte(key)) }) ||
		!bytes.Contains(data, []byte("&")) {
		return nil
	}
	for documents := yaml.NewDecoder(bytes.NewReader(data)); k.refusal == nil; {
		var document yaml.Node
		if documents.Decode(&document) != nil {
			break
		}
		k.checkInline(name, &document, false)
	}
	return k.refusal
}

// inlineYAML are the fields of a kustomization, or of a plugin's configuration, whose text is parsed in its turn.
var inlineYAML = []string{"patch", "patches", "patchesStrategicMerge", "jsonOp", "generators", "transformers", "validators"}

func (k *kustomizeSources) checkInline(name string, node *yaml.Node, parsed bool) {
	if parsed && node.Alias != nil && node.Alias.Kind == yaml.ScalarNode {
		node = node.Alias
	}
	if parsed && node.Kind == yaml.ScalarNode {
		_ = k.check(name, []byte(node.Value)) // It keeps its refusal.
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode {
			parsed = i%2 == 1 && slices.Contains(inlineYAML, node.Content[i-1].Value)
		}
		k.checkInline(name, child, parsed)
	}
}
