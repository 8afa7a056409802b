package apply

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

// Import returns a cluster file that describes a live cluster, such that applying it changes nothing. It omits what EKS
// or an autoscaler maintains.
func Import(ref api.ClusterRef, live plan.Live) api.Cluster {
	file := api.Cluster{
		APIVersion: api.APIVersion, Kind: api.ClusterKind, Name: ref.Name, Region: ref.Region, Account: ref.Account,
		AssumeRole: ref.AssumeRole,
		Version:    live.Version, ClusterSettings: live.Cluster.Spec,
	}
	file.Tags = userTags(file.Tags)
	file.StorageConfig = api.StorageConfig{}
	file.KubernetesNetworkConfig.ElasticLoadBalancing = api.Toggle{}
	if !ptr.Deref(file.ComputeConfig.Enabled, false) {
		file.ComputeConfig = api.ComputeConfig{}
	}
	importAccess(&file, live)

	for _, existing := range importable(live.NodeGroups, func(g api.NodeGroup) string { return g.Name }) {
		group := existing.Spec
		group.Name = existing.ID
		group.ReleaseVersion = "" // Unpinned, the group can be patched, and follows the file's version.
		group.Tags = userTags(group.Tags)
		if scaling := plan.ScalingWithDefaults(group.ScalingConfig); *scaling.MinSize != *scaling.MaxSize {
			group.ScalingConfig.DesiredSize = nil
		}
		if group.Version == live.Version {
			group.Version = 0
		}
		if group.LaunchTemplate.ID != "" {
			group.LaunchTemplate.Name = ""
			group.DiskSize = nil
		}
		file.NodeGroups = append(file.NodeGroups, group)
	}
	for _, existing := range importable(live.FargateProfiles, func(p api.FargateProfile) string { return p.Name }) {
		existing.Spec.Name = existing.ID
		existing.Spec.Tags = userTags(existing.Spec.Tags)
		file.FargateProfiles = append(file.FargateProfiles, existing.Spec)
	}
	for _, existing := range importable(live.Addons, func(a api.Addon) string { return a.Name }) {
		addon := existing.Spec
		addon.Tags = userTags(addon.Tags)
		// Unpinned, the add-on follows the cluster when the file's version is raised.
		standard := upgrade.NewAddonCatalog(live.AddonBuilds[addon.Name]).DefaultFor(live.Version)
		if standard != nil && standard.Original() == addon.Version {
			addon.Version = ""
		}
		file.Addons = append(file.Addons, addon)
	}
	importCreated(&file, live)
	return file
}

// RemoveCredentials removes from an imported file each add-on configuration that holds a credential, and returns a
// note for each. The file passes through the workflow history and ends up in a repository. An apply leaves omitted
// values alone.
func RemoveCredentials(file *api.Cluster) (notes []string) {
	for i, addon := range file.Addons {
		if found := redact.Credentials(plan.AddonValues(addon.AddonSettings)); len(found) > 0 {
			file.Addons[i].ConfigurationValues = nil
			notes = append(notes,
				fmt.Sprintf("the configurationValues of add-on %s are left out, since %s looks like a credential; "+
					"an apply leaves them as they are, and aws eks describe-addon prints them", addon.Name,
					found[0].Path))
		}
	}
	return notes
}

func importAccess(file *api.Cluster, live plan.Live) {
	for _, existing := range live.AccessEntries {
		entry := existing.Spec
		if strings.Contains(existing.ID, ":role/aws-service-role/") ||
			entry.Type.ForNodes() && isManagedRole(live, existing.ID) {
			continue
		}
		if entry.Type.ForNodes() {
			entry = api.AccessEntry{PrincipalARN: entry.PrincipalARN, Type: entry.Type}
		} else {
			entry.Type = ""
			if strings.HasPrefix(entry.Username, "arn:") {
				entry.Username = "" // EKS's own default.
			}
		}
		file.AccessEntries = append(file.AccessEntries, entry)
	}
	seen := map[string]bool{}
	for _, mapping := range live.Mappings {
		switch {
		case file.AccessConfig.AuthenticationMode == types.AuthenticationModeApi,
			isManagedRole(live, spec.MappingARN(mapping)), seen[spec.MappingARN(mapping)]:
			// With a role path the mapping has no effect, and an apply would change it.
		case mapping.RoleARN+mapping.UserARN != spec.MappingARN(mapping):
		case mapping.RoleARN != "":
			file.AwsAuth.MapRoles = append(file.AwsAuth.MapRoles, mapping)
		case mapping.UserARN != "":
			file.AwsAuth.MapUsers = append(file.AwsAuth.MapUsers, mapping)
		}
		seen[spec.MappingARN(mapping)] = true
	}
	for _, existing := range live.PodIdentities {
		file.PodIdentities = append(file.PodIdentities, existing.Spec)
	}
}

// importable drops unusable resources, and gives a replacement the name that it has in the file.
func importable[T any](all []plan.Observed[T], name func(T) string) []plan.Observed[T] {
	usable := slices.DeleteFunc(slices.Clone(all), func(h plan.Observed[T]) bool { return !h.IsUsable() })
	for i, existing := range usable {
		if !slices.ContainsFunc(all, func(other plan.Observed[T]) bool {
			return other.ARN != existing.ARN && name(other.Spec) == name(existing.Spec)
		}) {
			usable[i].ID = name(existing.Spec)
		}
	}
	return usable
}

func userTags(tags map[string]string) map[string]string {
	tags = maps.Clone(tags)
	maps.DeleteFunc(tags, func(key, _ string) bool { return spec.IsReservedTag(key) })
	return tags
}
