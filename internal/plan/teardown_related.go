package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// The kinds of thing that a teardown only lists.
const (
	Role           AssetKind = "IAM role"
	OIDCProvider   AssetKind = "OIDC provider"
	LogGroup       AssetKind = "log group"
	Stack          AssetKind = "CloudFormation stack"
	Snapshot       AssetKind = "snapshot"
	EFSFileSystem  AssetKind = "EFS file system"
	FSxFileSystem  AssetKind = "FSx file system"
	OtherStorage   AssetKind = "storage"
	LaunchTemplate AssetKind = "launch template"
	DNSRecord      AssetKind = "DNS record"
)

// SnapshotReason is why a snapshot stays.
const SnapshotReason = "it is a snapshot of one of the cluster's volumes"

// Related is what a cluster used or made and no sweep deletes. It is recorded while the cluster can still say.
type Related struct {
	Resources []Survivor `json:"resources,omitempty"`
	DNS       DNS        `json:"dns,omitzero"`
}

// Related returns what to look for, before the teardown and after it.
func (r Remains) Related(options spec.TeardownOptions) Related {
	logs := []Survivor{
		Staying(LogGroup, "/aws/eks/"+r.Name+"/", "it holds the control plane's logs"),
		Staying(LogGroup, "/aws/containerinsights/"+r.Name+"/", "it holds the cluster's logs and metrics"),
	}
	resources := slices.Concat(r.identities(), logs, r.stacks(), r.templates(), r.storage(options), r.Used, r.keptExternal(options))
	related := Related{DNS: r.dns()}
	for _, resource := range resources {
		if resource.ID != "" && !slices.ContainsFunc(related.Resources, resource.Is) {
			related.Resources = append(related.Resources, resource)
		}
	}
	return related
}

func (r Remains) identities() (identities []Survivor) {
	roles := []string{r.Cluster.Spec.RoleARN, r.Cluster.Spec.ComputeConfig.NodeRoleARN}
	for _, group := range r.Groups {
		roles = append(roles, group.Spec.NodeRole)
	}
	for _, profile := range r.Profiles {
		roles = append(roles, profile.Spec.PodExecutionRoleARN)
	}
	for _, identity := range r.PodIdentities {
		roles = append(roles, identity.Spec.RoleARN)
	}
	for _, addon := range r.Installed {
		roles = append(roles, addon.Spec.ServiceAccountRoleARN)
	}
	for _, role := range roles {
		identities = append(identities, Staying(Role, role, "another tool made it"))
	}
	return append(identities, Staying(OIDCProvider, r.Issuer, "another tool made it in IAM for the cluster's issuer"))
}

// stacks goes by CloudFormation's own tag, and by eksctl's names where only eksctl's tags reach EKS.
func (r Remains) stacks() (stacks []Survivor) {
	add := func(name, made string) {
		reason := "it made " + made + ", and still holds whatever else it made; delete it afterwards"
		stacks = append(stacks, Staying(Stack, name, reason))
	}
	const stackTag, eksctlTag = "aws:cloudformation:stack-name", "alpha.eksctl.io/cluster-name"
	add(r.Cluster.Tags[stackTag], "the cluster")
	if r.Cluster.Tags[eksctlTag] != "" {
		add("eksctl-"+r.Name+"-cluster", "the cluster")
	}
	for _, group := range r.Groups {
		add(group.Tags[stackTag], "node group "+group.ID)
		if group.Tags[eksctlTag] != "" {
			add("eksctl-"+r.Name+"-nodegroup-"+group.ID, "node group "+group.ID)
		}
	}
	for _, asset := range r.Assets {
		add(asset.Tags[stackTag], asset.String())
	}
	return stacks
}

// templates lists the launch templates that eksflow made. Any other is its maker's to delete.
func (r Remains) templates() (templates []Survivor) {
	for _, group := range r.Groups {
		if group.Tags[DiskSizeTag] != "" {
			templates = append(templates, Staying(LaunchTemplate, group.Spec.LaunchTemplate.ID, "eksflow made it to keep a metadata hop limit"))
		}
	}
	return templates
}

// storage lists what is behind the PersistentVolumes, but for EBS, which the sweep sees.
func (r Remains) storage(options spec.TeardownOptions) (storage []Survivor) {
	for _, volume := range r.Volumes {
		resource := Staying(volume.Kind, volume.ID, "it holds the data of "+volume.Ref().String())
		switch goes := volume.GoesUnder(options); {
		case volume.Kind == Volume, volume.OnNodes != "", volume.Kind == OtherStorage && goes:
			continue
		case volume.Kind == OtherStorage:
			resource = resource.Unchecked("it is not in EBS, EFS or FSx")
		case volume.Kind == FSxFileSystem && goes:
			resource.Reason, resource.Intended = "it should have gone with "+volume.Ref().String(), false
		}
		storage = append(storage, resource)
	}
	return storage
}

// keptExternal lists the custom resources that go only with the cluster, and so leave what they own.
func (r Remains) keptExternal(options spec.TeardownOptions) (kept []Survivor) {
	going := map[guard.Ref]bool{}
	for _, external := range r.External {
		for _, deletion := range external.Deletes {
			going[deletion.Ref] = true
		}
	}
	reason := "whatever it owns outside the cluster stays, with no controller"
	if options.ExternalResources != spec.DeleteExternal {
		reason += ". To delete that: --external-resources delete"
	}
	for _, external := range r.External {
		if ref := external.Ref; !going[ref] {
			kept = append(kept, Staying(AssetKind(ref.Kind), strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/"), reason))
		}
	}
	if more := len(kept) - maxListed; more > 0 {
		kept = append(kept[:maxListed], Staying("custom resources", fmt.Sprintf("(%d more)", more), reason))
	}
	for _, kind := range r.Unlisted {
		kept = append(kept, Staying("custom resources", "of "+kind, reason).Unchecked("they could not be listed"))
	}
	return kept
}
