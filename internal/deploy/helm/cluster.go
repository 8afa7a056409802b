package helm

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// Cluster is the cluster as a chart's templates see it: its capabilities, and a client for lookup.
type Cluster struct {
	capabilities *chartutil.Capabilities
	// config is used by the lookup function. If it is nil, lookups find nothing.
	config *rest.Config
	// upgradeTo is zero unless the cluster is upgraded before the chart is deployed.
	upgradeTo api.Version
}

// OfflineCluster returns Helm's default capabilities at a version, for a cluster that cannot be reached yet.
func OfflineCluster(version api.Version) Cluster {
	return Cluster{capabilities: chartutil.DefaultCapabilities.Copy()}.AtVersion(version)
}

// ReadCluster reads a cluster's version and APIs.
func ReadCluster(client *kube.Client) (Cluster, error) {
	config, discovery := client.HelmConfig()
	version, err := discovery.ServerVersion()
	if err != nil {
		return Cluster{}, err
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.KubeVersion = chartutil.KubeVersion{
		Version: version.GitVersion, Major: version.Major, Minor: version.Minor,
	}
	capabilities.APIVersions, err = action.GetVersionSet(discovery)
	return Cluster{capabilities: capabilities, config: config}, err
}

// WithVersion returns the cluster with another version, and the same APIs.
func (c Cluster) WithVersion(version api.Version) Cluster {
	c.capabilities = c.capabilities.Copy()
	// EKS's suffix makes the version a pre-release, which a range without -0 excludes.
	c.capabilities.KubeVersion = chartutil.KubeVersion{
		Version: fmt.Sprintf("v%s.0-eks", version), Major: "1", Minor: strconv.Itoa(int(version)),
	}
	return c
}

// AtVersion returns the cluster as it will be after an upgrade to version. It changes nothing unless that version is
// later than the cluster's.
func (c Cluster) AtVersion(version api.Version) Cluster {
	if minor, _ := strconv.Atoi(strings.TrimSuffix(c.capabilities.KubeVersion.Minor, "+")); minor >= int(version) {
		return c
	}
	c = c.WithVersion(version)
	c.upgradeTo = version
	apis := sets.New(c.capabilities.APIVersions...)
	emptied := sets.New[string]()
	for kind := range scheme.Scheme.AllKnownTypes() {
		if apiVersion := kind.GroupVersion().String(); c.UpgradeServes(kind) {
			apis.Insert(apiVersion, apiVersion+"/"+kind.Kind)
		} else if c.UpgradeRemoves(kind) {
			apis.Delete(apiVersion + "/" + kind.Kind)
			emptied.Insert(apiVersion)
		}
	}
	for api := range apis {
		emptied.Delete(path.Dir(api))
	}
	c.capabilities.APIVersions = sets.List(apis.Difference(emptied))
	return c
}

// ErrKubeVersion means that a chart's kubeVersion excludes the cluster's version.
var ErrKubeVersion = errors.New("the chart's kubeVersion is not met")

// CheckKubeVersion returns ErrKubeVersion if the cluster's version is outside a chart's kubeVersion range.
func (c Cluster) CheckKubeVersion(kubeVersion string) error {
	version := c.capabilities.KubeVersion.String()
	if kubeVersion == "" || chartutil.IsCompatibleRange(kubeVersion, version) {
		return nil
	}
	return fmt.Errorf("%w: it needs %s, and the cluster will be at %s", ErrKubeVersion, kubeVersion, version)
}

// WillUpgrade reports whether the cluster is upgraded before the chart is deployed.
func (c Cluster) WillUpgrade() bool { return c.upgradeTo != 0 }

// UpgradeRemoves reports whether a built-in kind's API version is no longer served after the upgrade.
func (c Cluster) UpgradeRemoves(kind schema.GroupVersionKind) bool {
	object, _ := scheme.Scheme.New(kind) // Other kinds have no lifecycle.
	lifecycle, known := object.(interface{ APILifecycleRemoved() (int, int) })
	if !known {
		return false
	}
	_, removed := lifecycle.APILifecycleRemoved()
	return removed <= int(c.upgradeTo)
}

// UpgradeServes reports whether kind is a stable built-in kind that is served after the upgrade.
func (c Cluster) UpgradeServes(kind schema.GroupVersionKind) bool {
	object, _ := scheme.Scheme.New(kind) // Other kinds have no lifecycle.
	lifecycle, known := object.(interface{ APILifecycleIntroduced() (int, int) })
	if !known || strings.ContainsAny(kind.Version, "ab") || c.upgradeTo == 0 {
		return false
	}
	_, introduced := lifecycle.APILifecycleIntroduced()
	return introduced <= int(c.upgradeTo)
}

// WithCRDs returns the cluster as it will be once it serves the given custom kinds.
func (c Cluster) WithCRDs(definitions []kube.Definition) Cluster {
	c.capabilities = c.capabilities.Copy()
	apis := slices.Clone(c.capabilities.APIVersions)
	for _, definition := range definitions {
		for _, version := range definition.Versions {
			apis = append(apis, path.Join(definition.Group, version),
				path.Join(definition.Group, version, definition.Kind))
		}
	}
	c.capabilities.APIVersions = apis
	return c
}
