package teardown

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// SnapshotReason is why a snapshot stays.
const SnapshotReason = "it is a snapshot of one of the cluster's volumes"

// RelatedResources are what a cluster used or created and no sweep deletes. They are recorded while the
// cluster can still be read.
type RelatedResources struct {
	Resources []api.Survivor `json:"resources,omitempty"`
	DNS       DNS            `json:"dns,omitzero"`
}

// Related returns the resources to look for, before the teardown and after it.
func (r State) Related(options api.TeardownOptions) RelatedResources {
	logs := []api.Survivor{
		plan.NewIntendedSurvivor(api.AWSLogGroup, "/aws/eks/"+r.Name+"/", "it holds the control plane's logs"),
		plan.NewIntendedSurvivor(api.AWSLogGroup, "/aws/containerinsights/"+r.Name+"/",
			"it holds the cluster's logs and metrics"),
	}
	resources := slices.Concat(r.iamResources(), logs, r.stacks(), r.launchTemplates(), r.storage(options),
		r.Referenced, r.keptExternal(options))
	related := RelatedResources{DNS: r.affectedDNS()}
	for _, resource := range r.withCreated(resources) {
		if resource.ID != "" && !slices.ContainsFunc(related.Resources, resource.SameResource) {
			related.Resources = append(related.Resources, resource)
		}
	}
	return related
}

func (r State) iamResources() (identities []api.Survivor) {
	roles := []string{r.Cluster.Spec.RoleARN, r.Cluster.Spec.ComputeConfig.NodeRoleARN}
	for _, group := range r.NodeGroups {
		roles = append(roles, group.Spec.NodeRole)
	}
	for _, profile := range r.FargateProfiles {
		roles = append(roles, profile.Spec.PodExecutionRoleARN)
	}
	for _, identity := range r.PodIdentities {
		roles = append(roles, identity.Spec.RoleARN)
	}
	for _, addon := range r.Addons {
		roles = append(roles, addon.Spec.ServiceAccountRoleARN)
	}
	for _, identity := range r.AddonIdentities {
		roles = append(roles, identity.Spec.RoleARN)
	}
	for _, role := range roles {
		identities = append(identities, plan.NewIntendedSurvivor(api.AWSRole, role, "another tool made it"))
	}
	if r.Issuer == "" {
		return identities
	}
	return append(identities, plan.NewIntendedSurvivor(api.AWSOIDCProvider, "https://"+r.Issuer,
		"another tool made it in IAM for the cluster's issuer"))
}

// stacks finds CloudFormation stacks by their own tag, and by eksctl's naming where only eksctl's tags reach EKS.
func (r State) stacks() (stacks []api.Survivor) {
	add := func(name, made string) {
		reason := "it made " + made + ", and still holds whatever else it made; delete it afterwards"
		stacks = append(stacks, plan.NewIntendedSurvivor(api.AWSStack, name, reason))
	}
	const stackTag, eksctlTag = "aws:cloudformation:stack-name", "alpha.eksctl.io/cluster-name"
	add(r.Cluster.Tags[stackTag], "the cluster")
	if r.Cluster.Tags[eksctlTag] != "" {
		add("eksctl-"+r.Name+"-cluster", "the cluster")
	}
	for _, group := range r.NodeGroups {
		add(group.Tags[stackTag], "node group "+group.ID)
		if group.Tags[eksctlTag] != "" {
			add("eksctl-"+r.Name+"-nodegroup-"+group.ID, "node group "+group.ID)
		}
	}
	for _, resource := range r.AWSResources {
		add(resource.Tags[stackTag], resource.String())
	}
	return stacks
}

// launchTemplates lists the launch templates that eksflow created. Others are left to their creators.
func (r State) launchTemplates() (templates []api.Survivor) {
	for _, group := range r.NodeGroups {
		if group.Tags[plan.DiskSizeTag] != "" {
			templates = append(templates,
				plan.NewIntendedSurvivor(api.AWSLaunchTemplate, group.Spec.LaunchTemplate.ID,
					"eksflow made it to keep a metadata hop limit"))
		}
	}
	return templates
}

// storage lists the storage behind the PersistentVolumes, except EBS volumes, which the sweep finds.
func (r State) storage(options api.TeardownOptions) (storage []api.Survivor) {
	for _, volume := range r.Volumes {
		resource := plan.NewIntendedSurvivor(volume.Kind, volume.ID, "it holds the data of "+volume.Ref().String())
		switch goes := volume.ShouldDelete(options); {
		case volume.Kind == api.AWSVolume, volume.OnNodes != "", volume.Kind == api.AWSOtherStorage && goes:
			continue
		case volume.Kind == api.AWSOtherStorage:
			resource = plan.UncheckedSurvivor(resource, "it is not in EBS, EFS or FSx")
		case volume.Kind == api.AWSFSxFileSystem && goes:
			resource.Reason = "it should have gone with " + volume.Ref().String()
			resource.Intended = false
		}
		storage = append(storage, resource)
	}
	return storage
}

// keptExternal lists the custom resources that are deleted only with the cluster, and so leave behind what they own.
func (r State) keptExternal(options api.TeardownOptions) (kept []api.Survivor) {
	going := map[api.ResourceRef]bool{}
	for _, external := range r.External {
		for _, deletion := range external.Deletes {
			going[deletion.ResourceRef] = true
		}
	}
	reason := "whatever it owns outside the cluster stays, with no controller"
	if options.ExternalResources != api.DeleteExternal {
		reason += ". To delete that: --external-resources delete"
	}
	for _, external := range r.External {
		if ref := external.Ref; !going[ref] {
			kept = append(kept,
				plan.NewIntendedSurvivor(api.AWSResourceKind(ref.Kind),
					strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/"), reason))
		}
	}
	if more := len(kept) - maxFields; more > 0 {
		kept = append(kept[:maxFields],
			plan.NewIntendedSurvivor("custom resources", fmt.Sprintf("(%d more)", more), reason))
	}
	for _, kind := range r.UnlistedKinds {
		kept = append(kept,
			plan.UncheckedSurvivor(plan.NewIntendedSurvivor("custom resources", "of "+kind, reason),
				"they could not be listed"))
	}
	return kept
}
