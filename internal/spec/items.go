package spec

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/strict"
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
	Content   Packed            `json:"content,omitempty" schema:"hidden"`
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
	ReleaseName string `json:"releaseName,omitempty" doc:"The name in Helm, if it is not the item's."`
	Namespace   string `json:"namespace" schema:"required" doc:"It is created if need be."`
	Chart       string `json:"chart" schema:"required" doc:"A local path, a name in repo, or an oci, https or s3 address."`
	Repo        string `json:"repo,omitempty" doc:"A chart repository's URL."`
	Version     string `json:"version,omitempty" doc:"The chart's version, for repo and oci."`
	Content     Packed `json:"content,omitempty" schema:"hidden"`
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

// AnyItem holds exactly one manifest, patch or release.
type AnyItem struct {
	Manifest *Manifest `json:"manifest,omitempty"`
	Patch    *Patch    `json:"patch,omitempty"`
	Release  *Release  `json:"release,omitempty"`
	// Path is the item's place in the file, such as releases[0].
	Path string `json:"path"`
}

// Item returns the shared fields.
func (a AnyItem) Item() Item {
	switch {
	case a.Manifest != nil:
		return a.Manifest.Item
	case a.Patch != nil:
		return a.Patch.Item
	}
	return a.Release.Item
}

// Items lists manifests, patches and releases.
func (c Cluster) Items() []AnyItem {
	var items []AnyItem
	for i := range c.Manifests {
		items = append(items, AnyItem{Manifest: &c.Manifests[i], Path: fmt.Sprintf("manifests[%d]", i)})
	}
	for i := range c.Patches {
		items = append(items, AnyItem{Patch: &c.Patches[i], Path: fmt.Sprintf("patches[%d]", i)})
	}
	for i := range c.Releases {
		items = append(items, AnyItem{Release: &c.Releases[i], Path: fmt.Sprintf("releases[%d]", i)})
	}
	return items
}

var (
	dnsLabel    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	dnsName     = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	itemName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?$`)
	digest      = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	contentURL  = regexp.MustCompile(`^(https?|s3|oci)://[^/@\s]+/\S+$`)
	repoURL     = regexp.MustCompile(`^https?://[^/@\s]+(/\S*)?$`)
	anyWord     = regexp.MustCompile(`^[^\s%]{1,253}$`)
	pathSegment = regexp.MustCompile(`^[^\s/%]{1,253}$`)
)

const (
	aLabel     = "a name of up to 63 lower-case letters, digits and hyphens"
	anItemName = "a name of up to 53 lower-case letters, digits and hyphens"
	aDigest    = "a digest: sha256: and 64 hexadecimal digits"
	anAddress  = "an https, s3 or oci address, with no password in it"
)

func (c Cluster) checkItems(ps *strict.Problems) {
	items := c.Items()
	if len(items) > MaxItems {
		ps.Add("manifests", "there are %d manifests, patches and releases, and the limit is %d; put several files in one manifest's folder", len(items), MaxItems)
		return
	}
	releases := map[string]string{}
	for _, item := range items {
		required(ps, item.Path+".name", item.Item().Name, itemName, anItemName)
		switch {
		case item.Manifest != nil:
			item.Manifest.check(ps, item.Path)
		case item.Patch != nil:
			item.Patch.check(ps, item.Path)
		default:
			item.Release.check(ps, item.Path)
			key := item.Release.Namespace + "/" + item.Release.HelmName()
			if first, taken := releases[key]; taken {
				ps.Add(item.Path+".name", "is the same Helm release as %s; keep one", first)
			}
			releases[key] = item.Path
		}
	}
	checkOrder(ps, items)
}

func (m Manifest) check(ps *strict.Problems, at string) {
	sources := slices.DeleteFunc([]bool{m.Path != "" || m.Content != "", m.URL != "", len(m.Objects) > 0}, func(given bool) bool { return !given })
	if len(sources) != 1 {
		ps.Add(at, "needs exactly one of path, url and objects")
	}
	if strings.Contains(m.Path, "://") {
		ps.Add(at+".path", "is an address; give it as url, with a digest")
	}
	optional(ps, at+".namespace", m.Namespace, dnsLabel, aLabel)
	optional(ps, at+".url", m.URL, contentURL, anAddress)
	checkQuery(ps, at+".url", m.URL)
	m.Remote.check(ps, at, m.URL != "")
}

func (r Remote) check(ps *strict.Problems, at string, needsDigest bool) {
	if needsDigest {
		required(ps, at+".digest", r.Digest, digest, aDigest)
	}
	optional(ps, at+".digest", r.Digest, digest, aDigest)
	if err := secrets.ValidateReferences(r.Password); err != nil {
		ps.Add(at+".password", "%v", err)
	}
}

func (p Patch) check(ps *strict.Problems, at string) {
	required(ps, at+".target.apiVersion", p.Target.APIVersion, anyWord, "an API version, such as apps/v1")
	required(ps, at+".target.kind", p.Target.Kind, pathSegment, "a kind, such as Deployment")
	required(ps, at+".target.name", p.Target.Name, pathSegment, "an object's name")
	optional(ps, at+".target.namespace", p.Target.Namespace, dnsLabel, aLabel)
	shape, want := byte('{'), "an object; a list of operations needs type: json"
	if p.Type == JSONPatch {
		shape, want = '[', "a list of operations, since the type is json"
	}
	check := func(field string, body json.RawMessage) {
		switch {
		case !Given(body) || body[0] != shape:
			ps.Add(at+field, "must be %s", want)
		case secrets.HasReference(string(body)) && !p.Target.IsSecret():
			ps.Add(at+field, "has a secret reference, which only a Secret may hold")
		}
	}
	check(".apply", p.Apply)
	if Given(p.Restore) {
		check(".restore", p.Restore)
		if p.Target.IsSecret() && secrets.HasLiteralInPatch(p.Restore) {
			ps.Add(at+".restore", "is kept in a ConfigMap, so it may hold a secret only as a reference, even with encryption")
		}
	}
}

func (r Release) check(ps *strict.Problems, at string) {
	optional(ps, at+".releaseName", r.ReleaseName, itemName, anItemName)
	required(ps, at+".namespace", r.Namespace, dnsLabel, aLabel)
	optional(ps, at+".repo", r.Repo, repoURL, "an http or https address with no password in it; an oci address goes in chart")
	checkQuery(ps, at+".repo", r.Repo)
	checkQuery(ps, at+".chart", r.Chart)
	oci := strings.HasPrefix(r.Chart, "oci://")
	switch {
	case r.Chart == "":
		ps.Add(at+".chart", "is missing; give a path, a name in repo, or an address")
	case r.Repo == "" && !r.IsLocal():
		optional(ps, at+".chart", r.Chart, contentURL, anAddress)
	}
	switch versioned := r.Repo != "" || oci; {
	case versioned && r.Version == "" && (!oci || r.Digest == ""):
		ps.Add(at+".version", "is missing; give the chart's version, so that the same file always means the same chart")
	case !versioned && r.Version != "":
		ps.Add(at+".version", "applies only with repo or an oci address; add repo, or remove this")
	}
	r.Remote.check(ps, at, r.Repo == "" && !r.IsLocal() && !oci)
	if Given(r.Values) && r.Values[0] != '{' {
		ps.Add(at+".values", "must be an object")
	}
	if err := secrets.ValidateReferencesInJSON(r.Values); err != nil {
		ps.Add(at+".values", "%v", err)
	}
}

// Given reports whether a free-form field is present and not null.
func Given(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }
