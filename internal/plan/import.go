package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/spec"
)

// File describes a live cluster so that applying it changes nothing. It leaves
// out what EKS maintains, and what an autoscaler does.
func File(ref spec.ClusterRef, live Live) spec.Cluster {
	file := spec.Cluster{
		APIVersion: spec.APIVersion, Kind: spec.ClusterKind, Name: ref.Name, Region: ref.Region, Account: ref.Account, AssumeRole: ref.AssumeRole,
		Version: live.Version, Settings: live.Cluster.Spec,
	}
	file.Tags = userTags(file.Tags)
	file.StorageConfig, file.KubernetesNetworkConfig.ElasticLoadBalancing = spec.StorageConfig{}, spec.Switch{}
	if !on(file.ComputeConfig.Enabled, false) {
		file.ComputeConfig = spec.ComputeConfig{}
	}
	importAccess(&file, live)

	for _, held := range current(live.Groups, func(g spec.NodeGroup) string { return g.Name }) {
		group := held.Spec
		group.Name, group.Tags = held.ID, userTags(group.Tags)
		if scaling := WholeScaling(group.ScalingConfig); *scaling.MinSize != *scaling.MaxSize {
			group.ScalingConfig.DesiredSize = nil
		}
		if group.Version == live.Version {
			group.Version = 0
		}
		if group.LaunchTemplate.ID != "" {
			group.LaunchTemplate.Name, group.DiskSize = "", nil
		}
		file.NodeGroups = append(file.NodeGroups, group)
	}
	for _, held := range current(live.Profiles, func(p spec.FargateProfile) string { return p.Name }) {
		held.Spec.Name, held.Spec.Tags = held.ID, userTags(held.Spec.Tags)
		file.FargateProfiles = append(file.FargateProfiles, held.Spec)
	}
	for _, held := range current(live.Installed, func(a spec.Addon) string { return a.Name }) {
		addon := held.Spec
		addon.Tags = userTags(addon.Tags)
		// With no pin, it follows the cluster when the file's version is raised.
		if standard := newCatalog(live.Builds[addon.Name]).defaultFor(live.Version); standard != nil && standard.Original() == addon.Version {
			addon.Version = ""
		}
		file.Addons = append(file.Addons, addon)
	}
	return file
}

// WithoutCredentials takes out of an imported file each add-on configuration that holds a credential, and says which.
// The file passes through the history and ends in a repository. What it leaves out is left alone.
func WithoutCredentials(file *spec.Cluster) (notes []string) {
	for i, addon := range file.Addons {
		if found := redact.Credentials(configurationOf(addon.AddonSettings)); len(found) > 0 {
			file.Addons[i].ConfigurationValues = nil
			notes = append(notes, fmt.Sprintf("the configurationValues of add-on %s are left out, since %s looks like a credential; "+
				"an apply leaves them as they are, and aws eks describe-addon prints them", addon.Name, found[0].Path))
		}
	}
	return notes
}

func importAccess(file *spec.Cluster, live Live) {
	managed := (&applying{live: live}).isManagedRole
	for _, held := range live.Entries {
		entry := held.Spec
		if strings.Contains(held.ID, ":role/aws-service-role/") || entry.Type.ForNodes() && managed(held.ID) {
			continue
		}
		if entry.Type.ForNodes() {
			entry = spec.AccessEntry{PrincipalARN: entry.PrincipalARN, Type: entry.Type}
		} else if entry.Type = ""; strings.HasPrefix(entry.Username, "arn:") {
			entry.Username = "" // EKS's own default.
		}
		file.AccessEntries = append(file.AccessEntries, entry)
	}
	seen := map[string]bool{}
	for _, mapping := range live.Mappings {
		switch {
		case file.AccessConfig.AuthenticationMode == types.AuthenticationModeApi, managed(mapping.ARN()), seen[mapping.ARN()]:
		case mapping.RoleARN+mapping.UserARN != mapping.ARN(): // With a path it does nothing, and an apply would mend it.
		case mapping.RoleARN != "":
			file.AwsAuth.MapRoles = append(file.AwsAuth.MapRoles, mapping)
		case mapping.UserARN != "":
			file.AwsAuth.MapUsers = append(file.AwsAuth.MapUsers, mapping)
		}
		seen[mapping.ARN()] = true
	}
	for _, held := range live.PodIdentities {
		file.PodIdentities = append(file.PodIdentities, held.Spec)
	}
}

// current leaves out what is unusable, and gives a replacement the name that it has in its own file.
func current[T any](all []Held[T], name func(T) string) []Held[T] {
	usable := slices.DeleteFunc(slices.Clone(all), func(h Held[T]) bool { return !h.Usable() })
	for i, held := range usable {
		if !slices.ContainsFunc(all, func(other Held[T]) bool { return other.ARN != held.ARN && name(other.Spec) == name(held.Spec) }) {
			usable[i].ID = name(held.Spec)
		}
	}
	return usable
}

func userTags(tags map[string]string) map[string]string {
	tags = maps.Clone(tags)
	maps.DeleteFunc(tags, func(key, _ string) bool { return spec.ReservedTag(key) })
	return tags
}
