package api

import (
	"encoding/json"
	"strings"
)

// Item has the fields that manifests, patches and releases share.
type Item struct {
	Name          string   `json:"name" schema:"required" doc:"Unique among manifests, patches and releases."`
	DependsOn     []string `json:"dependsOn,omitempty" doc:"Items that must be ready first."`
	BeforeUpgrade bool     `json:"beforeUpgrade,omitempty" doc:"When the version changes, go before the control plane, not after."`
	Timeout       Duration `json:"timeout,omitempty" doc:"How long to wait for it, such as 10m."`
}

// Remote says how to fetch content that the worker downloads.
type Remote struct {
	Digest    string `json:"digest,omitempty" doc:"sha256:HEX of the download, or of an OCI manifest."`
	Username  string `json:"username,omitempty"`
	Password  string `json:"password,omitempty" doc:"A secret reference."`
	PlainHTTP bool   `json:"plainHttp,omitempty" doc:"Reach an OCI registry without TLS."`
}

// Manifest is a set of Kubernetes objects from one source.
type Manifest struct {
	Item
	Path      string            `json:"path,omitempty" doc:"A file, a folder or a kustomization, relative to this file."`
	Recursive bool              `json:"recursive,omitempty" doc:"Read a folder's subfolders too."`
	URL       string            `json:"url,omitempty" doc:"An https, s3 or oci address. It needs a digest."`
	Objects   []json.RawMessage `json:"objects,omitempty" doc:"Objects written in place."`
	Content   PackedFiles       `json:"content,omitempty" schema:"hidden"`
	Remote
	Namespace      string `json:"namespace,omitempty" doc:"For objects that name none. The default is default."`
	ForceConflicts bool   `json:"forceConflicts,omitempty" doc:"Take over fields that another manager owns."`
	Recreate       bool   `json:"recreate,omitempty" doc:"Delete and create an object whose immutable field changes."`
	Wait           *bool  `json:"wait,omitempty" doc:"Wait until the objects are ready. The default is true."`
}

// PatchType is how a patch is merged.
type PatchType string

// The patch types.
const (
	MergePatch     PatchType = "merge"
	StrategicPatch PatchType = "strategic"
	JSONPatch      PatchType = "json"
)

// Values lists the types.
func (PatchType) Values() []PatchType { return []PatchType{MergePatch, StrategicPatch, JSONPatch} }

// ObjectRef names a Kubernetes object.
type ObjectRef struct {
	APIVersion string `json:"apiVersion" schema:"required"`
	Kind       string `json:"kind" schema:"required"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name" schema:"required"`
}

// String returns "KIND NAME" or "KIND NAMESPACE/NAME".
func (o ObjectRef) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// Key identifies the object, under any version of its API.
func (o ObjectRef) Key() string {
	return o.APIVersion[:max(strings.Index(o.APIVersion, "/"), 0)] + "/" + o.String()
}

// IsSecret reports whether the object is a Secret, whose content is never shown.
func (o ObjectRef) IsSecret() bool { return o.APIVersion == "v1" && o.Kind == "Secret" }

// Patch changes an object that something else made.
type Patch struct {
	Item
	Target  ObjectRef       `json:"target" schema:"required"`
	Type    PatchType       `json:"type,omitempty" doc:"merge, if left out."`
	Apply   json.RawMessage `json:"apply" schema:"required"`
	Restore json.RawMessage `json:"restore,omitempty" doc:"The patch that undoes it, on prune and teardown."`
	Wait    *bool           `json:"wait,omitempty" doc:"Wait until the target is ready. The default is true."`
}

// CRDPolicy says what happens to a chart's crds/ folder.
type CRDPolicy string

// The policies. None deletes a CRD.
const (
	CreateCRDs CRDPolicy = "create"
	UpdateCRDs CRDPolicy = "update"
	SkipCRDs   CRDPolicy = "skip"
)

// Values lists the policies.
func (CRDPolicy) Values() []CRDPolicy { return []CRDPolicy{CreateCRDs, UpdateCRDs, SkipCRDs} }

// StoredValues says what happens to values that a release has in the cluster, and the file lacks.
type StoredValues string

// The choices.
const (
	KeepStoredValues StoredValues = "keep"
	DropStoredValues StoredValues = "drop"
)

// Values lists the choices.
func (StoredValues) Values() []StoredValues {
	return []StoredValues{KeepStoredValues, DropStoredValues}
}

// Release is a Helm release.
type Release struct {
	Item
	ReleaseName string             `json:"releaseName,omitempty" doc:"The name in Helm, if it is not the item's."`
	Namespace   string             `json:"namespace" schema:"required" doc:"It is created if need be."`
	Chart       string             `json:"chart" schema:"required" doc:"A local path, a name in repo, or an oci, https or s3 address."`
	Repo        string             `json:"repo,omitempty" doc:"A chart repository's URL."`
	Version     string             `json:"version,omitempty" doc:"The chart's version, for repo and oci."`
	Versions    map[Version]string `json:"versions,omitempty" doc:"In place of version: the chart's version for each minor, to which it moves in that hop."`
	When        Point              `json:"when,omitempty" doc:"Where in a hop it moves. The default is beforeControlPlane."`
	Content     PackedFiles        `json:"content,omitempty" schema:"hidden"`
	Remote
	ValuesFiles  []string        `json:"valuesFiles,omitempty" doc:"Merged in order, beneath values."`
	Values       json.RawMessage `json:"values,omitempty" strict:"helm"`
	StoredValues StoredValues    `json:"storedValues,omitempty" doc:"keep or drop the values that an installed release has and this file lacks."`
	Harmless     []string        `json:"harmless,omitempty" doc:"Paths in the values that look like credentials, and are not."`
	CRDs         CRDPolicy       `json:"crds,omitempty" doc:"create (if left out) makes missing CRDs, and update also changes them."`
	Wait         *bool           `json:"wait,omitempty" doc:"Wait until the release is ready. The default is true."`
}

// HelmName returns the release's name in Helm.
func (r Release) HelmName() string {
	if r.ReleaseName != "" {
		return r.ReleaseName
	}
	return r.Name
}

// IsLocal reports whether the chart is a local path, which only the eksflow command can send.
func (r Release) IsLocal() bool { return r.Repo == "" && !strings.Contains(r.Chart, "://") }

// PackedFiles holds local files, compressed by the eksflow command and encoded as base64.
type PackedFiles string
