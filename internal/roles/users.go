package roles

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
)

// ReadUsers fills in a role's instance profiles, and anything outside the cluster that uses it.
func (c Client) ReadUsers(ctx context.Context, role *plan.Role, others []aws.OtherCluster) error {
	if user := aws.UserAmong(others, role.ARN); user != "" {
		role.ForeignUser = user + " uses it"
	}
	pages := iam.NewListInstanceProfilesForRolePaginator(c.iam,
		&iam.ListInstanceProfilesForRoleInput{RoleName: &role.RoleName})
	profiles, err := aws.AllPages(ctx, pages, func(p *iam.ListInstanceProfilesForRoleOutput) []types.InstanceProfile {
		return p.InstanceProfiles
	})
	begun := role.Tags[profileTag]
	if begun != "" && !slices.ContainsFunc(profiles, func(p types.InstanceProfile) bool {
		return awssdk.ToString(p.InstanceProfileName) == begun
	}) {
		profiles = append(profiles, types.InstanceProfile{InstanceProfileName: &begun})
	}
	if err != nil || len(profiles) == 0 {
		return aws.IgnoreAnyNotFound(err)
	}
	instances, err := sweep.ForeignProfileUsers(ctx, c.session, c.cluster)
	if err != nil {
		return err
	}
	for _, listed := range profiles {
		// A listing has no tags.
		out, err := c.iam.GetInstanceProfile(ctx,
			&iam.GetInstanceProfileInput{InstanceProfileName: listed.InstanceProfileName})
		if aws.IsAnyNotFound(err) {
			continue
		}
		if err != nil {
			return err
		}
		name, user := *listed.InstanceProfileName, instances[awssdk.ToString(out.InstanceProfile.Arn)]
		switch profile, own := c.profileOf(name, tagMap(out.InstanceProfile.Tags)); {
		case listed.Arn == nil && len(out.InstanceProfile.Roles) > 0: // It has been given another role since.
		case user != "":
			role.ForeignUser = cmp.Or(role.ForeignUser, "instance "+user+" uses it, through instance profile "+name)
		case !own:
			role.ForeignUser = cmp.Or(role.ForeignUser, "somebody else has put it in instance profile "+name)
		default:
			role.Profiles = append(role.Profiles, profile)
		}
	}
	slices.SortFunc(role.Profiles, func(a, b plan.InstanceProfile) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// profileOf reports whether EKS or Karpenter made an instance profile for this cluster. Karpenter and Auto Mode tag
// theirs. A managed node group's has only EKS's prefix.
func (c Client) profileOf(name string, tags map[string]string) (profile plan.InstanceProfile, own bool) {
	named := cmp.Or(tags["eks:eks-cluster-name"], tags["eks:cluster-name"])
	if named == "" && tags[teardown.ClusterTagKey(c.cluster)] == "owned" {
		named = c.cluster
	}
	byKarpenter := tags["karpenter.k8s.aws/ec2nodeclass"] != ""
	profile = plan.InstanceProfile{Name: name, OfNodePool: byKarpenter || tags["eks:eks-cluster-name"] != ""}
	if region := tags["topology.kubernetes.io/region"]; region != "" && region != c.session.Region() {
		return profile, false
	}
	if named == "" {
		profile.Untagged = len(tags) == 0
		return profile, profile.Untagged && eksProfileName.MatchString(name)
	}
	return profile, named == c.cluster && (profile.OfNodePool || strings.HasPrefix(name, "eks"))
}

var eksProfileName = regexp.MustCompile(`^eks-(.+-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
