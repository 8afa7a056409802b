package plan

import (
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// OwnedTags returns the tags of a resource that eksflow creates: the ownership tags, and the user's tags that are not
// reserved.
func OwnedTags(name string, tags map[string]string) map[string]string {
	owned := map[string]string{spec.OwnedTag: "true", NameTag: name}
	for key, value := range tags {
		if !spec.IsReservedTag(key) {
			owned[key] = value
		}
	}
	return owned
}

// CreatedTags is OwnedTags for a resource outside EKS, which needs a tag to tie it to its cluster.
func CreatedTags(clusterARN, name string, tags map[string]string) map[string]string {
	created := OwnedTags(name, tags)
	created[spec.ClusterTag] = clusterARN
	return created
}

// IsCreatedFor reports whether a resource's tags show that eksflow created it for a cluster.
func IsCreatedFor(clusterARN string, tags map[string]string) bool {
	return tags[spec.OwnedTag] == "true" && tags[spec.ClusterTag] == clusterARN
}

// The tags that eksflow puts on the AWS resources that it creates, besides spec.OwnedTag.
const (
	// NameTag has a node group's or profile's name in the file. A replacement needs a different name in EKS.
	NameTag = spec.TagPrefix + "name"
	// DesiredSizeTag has the desiredSize that the file last gave, which tells an edit from an autoscaler's change.
	DesiredSizeTag = spec.TagPrefix + "desired-size"
	// DiskSizeTag marks a node group whose launch template eksflow created. Its value is the diskSize in that template.
	DiskSizeTag = spec.TagPrefix + "disk-size"
)

// DiffTags lists the tags that applying want would add or change. Other live tags are ignored.
func DiffTags(want, live map[string]string) []api.FieldChange {
	return PrefixFields("tags", diffMaps("", toTree(pickKeys(live, want)), toTree(pickKeys(want, want))))
}

// pickKeys returns the tags whose keys are in keys.
func pickKeys(tags, keys map[string]string) map[string]string {
	kept := map[string]string{}
	for key := range keys {
		if value, ok := tags[key]; ok {
			kept[key] = value
		}
	}
	return kept
}
