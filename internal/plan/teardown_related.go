package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// SnapshotReason is why a snapshot stays.
const SnapshotReason = "it is a snapshot of one of the cluster's volumes"

// Related are what a cluster used or created and no sweep deletes. They are recorded while the cluster can still be
// read.
type Related struct {
	Resources []Survivor `json:"resources,omitempty"`
	DNS       DNS        `json:"dns,omitzero"`
}

// Related returns the resources to look for, before the teardown and after it.
func (r Remains) Related(options spec.TeardownOptions) Related {
	logs := []Survivor{
		Staying(LogGroup, "/aws/eks/"+r.Name+"/", "it holds the control plane's logs"),
		Staying(LogGroup, "/aws/containerinsights/"+r.Name+"/", "it holds the cluster's logs and metrics"),
	}
	resources := slices.Concat(r.iamResources(), logs, r.stacks(), r.launchTemplates(), r.storage(options), r.Used, r.keptExternal(options))
	related := Related{DNS: r.affectedDNS()}
	for _, resource := range resources {
		if resource.ID != "" && !slices.ContainsFunc(related.Resources, resource.Is) {
			related.Resources = append(related.Resources, resource)
		}
	}
	return related
}

func (r Remains) iamResources() (identities []Survivor) {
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

// stacks finds CloudFormation stacks by their own tag, and by eksctl's naming where only eksctl's tags reach EKS.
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
	for _, resource := range r.Assets {
		add(resource.Tags[stackTag], resource.String())
	}
	return stacks
}

// launchTemplates lists the launch templates that eksflow created. Others are left to their creators.
func (r Remains) launchTemplates() (templates []Survivor) {
	for _, group := range r.Groups {
		if group.Tags[DiskSizeTag] != "" {
			templates = append(templates, Staying(LaunchTemplate, group.Spec.LaunchTemplate.ID, "eksflow made it to keep a metadata hop limit"))
		}
	}
	return templates
}

// storage lists the storage behind the PersistentVolumes, except EBS volumes, which the sweep finds.
func (r Remains) storage(options spec.TeardownOptions) (storage []Survivor) {
	for _, volume := range r.Volumes {
		resource := Staying(volume.Kind, volume.ID, "it holds the data of "+volume.Ref().String())
		switch goes := volume.GoesUnder(options); {
		case volume.Kind == Volume, volume.OnNodes != "", volume.Kind == OtherStorage && goes:
			continue
		case volume.Kind == OtherStorage:
			resource = resource.Unchecked("it is not in EBS, EFS or FSx")
		case volume.Kind == FSxFileSystem && goes:
			resource.Reason = "it should have gone with " + volume.Ref().String()
			resource.Intended = false
		}
		storage = append(storage, resource)
	}
	return storage
}

// keptExternal lists the custom resources that are deleted only with the cluster, and so leave behind what they own.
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
	if more := len(kept) - maxTeardownFields; more > 0 {
		kept = append(kept[:maxTeardownFields], Staying("custom resources", fmt.Sprintf("(%d more)", more), reason))
	}
	for _, kind := range r.Unlisted {
		kept = append(kept, Staying("custom resources", "of "+kind, reason).Unchecked("they could not be listed"))
	}
	return kept
}
