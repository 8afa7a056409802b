package validate

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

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

func checkItems(ps *strict.Problems, c api.Cluster) {
	items := spec.Items(c)
	if len(items) > spec.MaxItems {
		ps.Add("manifests", "there are %d manifests, patches and releases, and the limit is %d; "+
			"put several files in one manifest's folder", len(items), spec.MaxItems)
		return
	}
	releases := map[string]string{}
	for _, item := range items {
		required(ps, item.Path+".name", item.Item().Name, itemName, anItemName)
		switch {
		case item.Manifest != nil:
			checkManifest(ps, item.Path, *item.Manifest)
		case item.Patch != nil:
			checkPatch(ps, item.Path, *item.Patch)
		default:
			checkRelease(ps, item.Path, *item.Release)
			key := item.Release.Namespace + "/" + item.Release.HelmName()
			if first, taken := releases[key]; taken {
				ps.Add(item.Path+".name", "is the same Helm release as %s; keep one", first)
			}
			releases[key] = item.Path
		}
	}
	checkDependencies(ps, items)
	checkMovingReleases(ps, c.Releases)
}

func checkManifest(ps *strict.Problems, at string, m api.Manifest) {
	sources := slices.DeleteFunc([]bool{m.Path != "" || m.Content != "", m.URL != "", len(m.Objects) > 0},
		func(given bool) bool { return !given })
	if len(sources) != 1 {
		ps.Add(at, "needs exactly one of path, url and objects")
	}
	if strings.Contains(m.Path, "://") {
		ps.Add(at+".path", "is an address; give it as url, with a digest")
	}
	optional(ps, at+".namespace", m.Namespace, dnsLabel, aLabel)
	optional(ps, at+".url", m.URL, contentURL, anAddress)
	checkQuery(ps, at+".url", m.URL)
	checkRemote(ps, at, m.Remote, m.URL != "")
}

func checkRemote(ps *strict.Problems, at string, r api.Remote, needsDigest bool) {
	if needsDigest {
		required(ps, at+".digest", r.Digest, digest, aDigest)
	}
	optional(ps, at+".digest", r.Digest, digest, aDigest)
	if err := secrets.ValidateReferences(r.Password); err != nil {
		ps.Add(at+".password", "%v", err)
	}
}

func checkPatch(ps *strict.Problems, at string, p api.Patch) {
	required(ps, at+".target.apiVersion", p.Target.APIVersion, anyWord, "an API version, such as apps/v1")
	required(ps, at+".target.kind", p.Target.Kind, pathSegment, "a kind, such as Deployment")
	required(ps, at+".target.name", p.Target.Name, pathSegment, "an object's name")
	optional(ps, at+".target.namespace", p.Target.Namespace, dnsLabel, aLabel)
	shape := byte('{')
	want := "an object; a list of operations needs type: json"
	if p.Type == api.JSONPatch {
		shape = '['
		want = "a list of operations, since the type is json"
	}
	check := func(field string, body json.RawMessage) {
		switch {
		case !spec.IsGiven(body) || body[0] != shape:
			ps.Add(at+field, "must be %s", want)
		case secrets.HasReference(string(body)) && !p.Target.IsSecret():
			ps.Add(at+field, "has a secret reference, which only a Secret may hold")
		}
	}
	check(".apply", p.Apply)
	if spec.IsGiven(p.Restore) {
		check(".restore", p.Restore)
		if p.Target.IsSecret() && secrets.HasLiteralInPatch(p.Restore) {
			ps.Add(at+".restore",
				"is kept in a ConfigMap, so it may hold a secret only as a reference, even with encryption")
		}
	}
}

func checkRelease(ps *strict.Problems, at string, r api.Release) {
	optional(ps, at+".releaseName", r.ReleaseName, itemName, anItemName)
	required(ps, at+".namespace", r.Namespace, dnsLabel, aLabel)
	optional(ps, at+".repo", r.Repo, repoURL,
		"an http or https address with no password in it; an oci address goes in chart")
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
	case len(r.Versions) > 0:
		checkVersions(ps, at, r)
	case r.When != "":
		ps.Add(at+".when", "applies only with versions; add those, or use beforeUpgrade")
	case versioned && r.Version == "" && (!oci || r.Digest == ""):
		ps.Add(at+".version", "is missing; give the chart's version, so that the same file always means the same chart")
	case !versioned && r.Version != "":
		ps.Add(at+".version", "applies only with repo or an oci address; add repo, or remove this")
	}
	checkRemote(ps, at, r.Remote, r.Repo == "" && !r.IsLocal() && !oci)
	if spec.IsGiven(r.Values) && r.Values[0] != '{' {
		ps.Add(at+".values", "must be an object")
	}
	if err := secrets.ValidateReferencesInJSON(r.Values); err != nil {
		ps.Add(at+".values", "%v", err)
	}
}
