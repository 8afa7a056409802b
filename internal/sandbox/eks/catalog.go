package eks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

type versionInfo struct {
	Version         string    `json:"clusterVersion"`
	Type            string    `json:"clusterType"`
	PlatformVersion string    `json:"defaultPlatformVersion"`
	Default         bool      `json:"defaultVersion"`
	Patch           string    `json:"kubernetesPatchVersion"`
	Status          string    `json:"status"`
	VersionStatus   string    `json:"versionStatus"`
	StandardEnds    timestamp `json:"endOfStandardSupportDate,omitzero"`
	ExtendedEnds    timestamp `json:"endOfExtendedSupportDate,omitzero"`
}

func (s *Service) describeClusterVersions(r *request) (any, error) {
	wanted := r.query["clusterVersions"]
	// As in EKS, unsupported versions are listed only on request.
	all := r.query.Get("includeAll") == "true" || len(wanted) > 0 || r.query.Has("versionStatus") ||
		r.query.Has("status")
	var found []versionInfo
	for _, v := range s.config.Catalog.Versions {
		info := versionInfo{
			Version: v.Version, Type: "eks", PlatformVersion: platformVersion(v.Version),
			Patch:   catalog.PatchVersion(v.Version),
			Default: v.Version == s.config.Catalog.DefaultVersion(),
			Status:  strings.ToLower(strings.ReplaceAll(v.Status, "_", "-")), VersionStatus: v.Status,
			StandardEnds: parseDate(v.StandardEnds), ExtendedEnds: parseDate(v.ExtendedEnds),
		}
		if (all || v.Status != "UNSUPPORTED") && (info.Default || r.query.Get("defaultOnly") != "true") &&
			r.matchesFilter("clusterVersions", v.Version) && r.matchesFilter("versionStatus", v.Status) &&
			r.matchesFilter("status", info.Status) {
			found = append(found, info)
		}
	}
	return page(s, r, "clusterVersions", found, func(v versionInfo) string { return v.Version })
}

// matchesFilter reports whether a value passes the named query filter. An absent filter matches everything.
func (r *request) matchesFilter(filter, value string) bool {
	return !r.query.Has(filter) || slices.Contains(r.query[filter], value)
}

func parseDate(text string) timestamp {
	t, _ := time.Parse(time.DateOnly, text) // validated with the scenario; empty stays zero
	return timestamp{t}
}

type addonInfo struct {
	Name      string             `json:"addonName"`
	Owner     string             `json:"owner"`
	Publisher string             `json:"publisher"`
	Namespace string             `json:"defaultNamespace"`
	Versions  []addonVersionInfo `json:"addonVersions"`
}

type addonVersionInfo struct {
	Version         string          `json:"addonVersion"`
	Architecture    []string        `json:"architecture"`
	Compatibilities []compatibility `json:"compatibilities"`
	RequiresIAM     bool            `json:"requiresIamPermissions"`
}

type compatibility struct {
	ClusterVersion   string   `json:"clusterVersion"`
	PlatformVersions []string `json:"platformVersions"`
	Default          bool     `json:"defaultVersion"`
}

func (s *Service) describeAddonVersions(r *request) (any, error) {
	var found []addonInfo
	for _, a := range s.catalogOf(r.Region).Addons {
		info := addonInfo{Name: a.Name, Owner: "aws", Publisher: "eks", Namespace: "kube-system"}
		for _, v := range shuffled(s, a.Versions, func(v scenario.CatalogVersion) string { return v.Version }) {
			build := addonVersionInfo{
				Version: v.Version, Architecture: []string{"amd64", "arm64"},
				RequiresIAM: len(addonServiceAccounts[a.Name]) > 0,
			}
			for _, minor := range v.Kubernetes {
				if r.matchesFilter("kubernetesVersion", minor) {
					build.Compatibilities = append(build.Compatibilities, compatibility{
						minor, []string{"*"}, slices.Contains(v.DefaultFor, minor),
					})
				}
			}
			if len(build.Compatibilities) > 0 {
				info.Versions = append(info.Versions, build)
			}
		}
		if len(info.Versions) > 0 && r.matchesFilter("addonName", a.Name) && r.matchesFilter("owners", info.Owner) &&
			r.matchesFilter("publishers", info.Publisher) {
			found = append(found, info)
		}
	}
	return page(s, r, "addons", found, func(a addonInfo) string { return a.Name })
}

// catalogOf returns what EKS offers in a region.
func (s *Service) catalogOf(region string) catalog.Catalog {
	s.catalogsMu.Lock()
	defer s.catalogsMu.Unlock()
	if own, changed := s.catalogs[region]; changed {
		return own
	}
	return s.config.Catalog
}

// PublishAddon adds a version to an add-on in one region.
func (s *Service) PublishAddon(release scenario.AddonRelease) error {
	if _, known := s.config.Catalog.Addon(release.Name); !known {
		return fmt.Errorf("name: the catalogue has no add-on %q", release.Name)
	}
	s.catalogsMu.Lock()
	defer s.catalogsMu.Unlock()
	own, changed := s.catalogs[release.Region]
	if !changed {
		own = s.config.Catalog
	}
	if s.catalogs == nil {
		s.catalogs = map[string]catalog.Catalog{}
	}
	s.catalogs[release.Region] = own.WithAddonVersion(release.Name,
		scenario.CatalogVersion{Version: release.Version, Kubernetes: release.Kubernetes})
	return nil
}
