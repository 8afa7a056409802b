package helm

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	helmkube "helm.sh/helm/v3/pkg/kube"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/config/strict"
)

// Digest returns a digest of the archive that is short enough for a label value.
func (c Chart) Digest() string {
	sum := sha256.Sum256(c)
	return fmt.Sprintf("%x", sum[:16])
}

// DependsOnCluster reports whether the templates query the cluster, so that other steps may change their output.
func (c Chart) DependsOnCluster() bool {
	loaded, err := c.load()
	return err == nil && dependsOnCluster(loaded)
}

var clusterQuery = regexp.MustCompile(`\blookup\s|\.Capabilities\.APIVersions|\.Release\.IsUpgrade`)

func dependsOnCluster(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Templates, func(file *chart.File) bool { return clusterQuery.Match(file.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), dependsOnCluster)
}

// RenderInput is what a revision is rendered from, besides its chart.
type RenderInput struct {
	ID
	Values   Values
	Revision int
	Install  bool
	Cluster  Cluster
}

// Render validates the values and runs the templates, as helm install and helm upgrade do. It stores nothing. Its
// error may come from a template, and so may quote any value.
func (c Chart) Render(in RenderInput) (*Revision, error) {
	loaded, err := c.load()
	if err != nil {
		return nil, err
	}
	if err := in.Cluster.CheckKubeVersion(loaded.Metadata.KubeVersion); err != nil {
		return nil, err
	}
	files, err := runTemplates(loaded, in)
	if err != nil {
		return nil, err
	}
	record := &release.Release{
		Name: in.Name, Namespace: in.Namespace, Version: in.Revision, Chart: loaded, Config: in.Values,
		Info:   &release.Info{Notes: files[path.Join(loaded.Name(), "templates", "NOTES.txt")]},
		Labels: map[string]string{revisionLabel: strconv.Itoa(in.Revision), chartLabel: c.Digest()},
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	var anchors strict.Anchors
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := anchors.Check([]byte(files[name])); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	record.Hooks = hooks
	record.Manifest, err = joinManifest(documents)
	if err != nil {
		return nil, err
	}
	return &Revision{record}, checkHooks(hooks)
}

func runTemplates(loaded *chart.Chart, in RenderInput) (map[string]string, error) {
	if err := chartutil.ProcessDependenciesWithMerge(loaded, in.Values); err != nil {
		return nil, err
	}
	options := chartutil.ReleaseOptions{
		Name: in.Name, Namespace: in.Namespace, Revision: in.Revision, IsInstall: in.Install, IsUpgrade: !in.Install,
	}
	scope, err := chartutil.ToRenderValues(loaded, in.Values, options, in.Cluster.capabilities)
	if err != nil {
		return nil, err
	}
	if in.Cluster.config == nil {
		return engine.Render(loaded, scope)
	}
	return engine.RenderWithClient(loaded, scope, in.Cluster.config)
}

func checkHooks(hooks []*release.Hook) error {
	for _, hook := range hooks {
		if _, err := decodeManifest(hook.Manifest); err != nil {
			return fmt.Errorf("%s: %w", hook.Path, err)
		}
	}
	return nil
}

// joinManifest returns the manifest as Helm stores it. It gives CRDs the keep policy, so that no client deletes them
// and, with them, all their custom resources.
func joinManifest(documents []releaseutil.Manifest) (string, error) {
	var out strings.Builder
	for _, document := range documents {
		header := sourcePrefix + document.Name + "\n"
		objects, err := decodeManifest(header + document.Content)
		if err != nil {
			return "", err
		}
		if !slices.ContainsFunc(objects, isCRD) {
			fmt.Fprintf(&out, "---\n%s%s\n", header, document.Content)
			continue
		}
		for _, object := range objects {
			if isCRD(object) {
				annotate(object, labels.Set{helmkube.ResourcePolicyAnno: helmkube.KeepPolicy})
			}
			content, err := yaml.Marshal(object.Object)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&out, "---\n%s%s", header, content)
		}
	}
	return out.String(), nil
}
