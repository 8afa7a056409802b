package observe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// commonFields are the fields that EKS's descriptions of all its resources share.
type commonFields struct {
	Status    string
	CreatedAt time.Time
	Tags      map[string]string
	Health    struct {
		Issues []struct{ Code, Message string }
	}
}

// toObserved converts an EKS description to a file type, matching fields by their JSON names.
// TestEveryFileFieldIsReadFromEKS proves that none is dropped.
func toObserved[T any](description any, id, arn *string) plan.Observed[T] {
	common := spec.Reshape[commonFields](description)
	observed := plan.Observed[T]{
		Spec: spec.Reshape[T](description), ID: awssdk.ToString(id), ARN: awssdk.ToString(arn),
		Status: common.Status, CreatedAt: common.CreatedAt.UTC(), Tags: common.Tags,
	}
	for _, issue := range common.Health.Issues {
		observed.Issues = append(observed.Issues, fmt.Sprintf("%s: %s", issue.Code, issue.Message))
	}
	return observed
}

// ClusterOf converts a cluster's description to a file's settings.
func ClusterOf(c types.Cluster) plan.Observed[api.ClusterSettings] {
	observed := toObserved[api.ClusterSettings](c, c.Name, c.Arn)
	observed.Spec.AccessConfig = api.AccessConfig{
		AuthenticationMode: cmp.Or(observed.Spec.AccessConfig.AuthenticationMode, types.AuthenticationModeConfigMap),
	}
	return observed
}

// NodeGroupOf converts a node group's description to the file's type. Its updateConfig is the group's own, even
// while a roll overrides it.
func NodeGroupOf(g types.Nodegroup) plan.Observed[api.NodeGroup] {
	version := api.MinorOf(awssdk.ToString(g.Version))
	g.Version = nil
	observed := toObserved[api.NodeGroup](g, g.NodegroupName, g.NodegroupArn)
	observed.Spec.Name = cmp.Or(observed.Tags[plan.NameTag], observed.ID)
	observed.Spec.Version = version
	observed.Spec.UpdateConfig = plan.OwnUpdateConfig(observed.Spec.UpdateConfig, observed.Tags)
	return observed
}

// FargateProfileOf converts a Fargate profile's description to the file's type.
func FargateProfileOf(p types.FargateProfile) plan.Observed[api.FargateProfile] {
	observed := toObserved[api.FargateProfile](p, p.FargateProfileName, p.FargateProfileArn)
	observed.Spec.Name = cmp.Or(observed.Tags[plan.NameTag], observed.ID)
	return observed
}

// AddonOf converts an add-on's description to the file's type. That has only the ARNs of its pod identity
// associations, which AddonIdentitiesOf converts.
func AddonOf(a types.Addon) plan.Observed[api.Addon] {
	a.PodIdentityAssociations = nil
	observed := toObserved[api.Addon](a, a.AddonName, a.AddonArn)
	observed.Spec.Name = observed.ID
	observed.Spec.Version = awssdk.ToString(a.AddonVersion)
	switch values := awssdk.ToString(a.ConfigurationValues); {
	case values == "":
		observed.Spec.ConfigurationValues = nil
	case json.Valid([]byte(values)):
		observed.Spec.ConfigurationValues = json.RawMessage(values)
	}
	return observed
}

// AddonIdentitiesOf returns those of a cluster's pod identity associations that an add-on owns.
func AddonIdentitiesOf(addonARN string, all []types.PodIdentityAssociation) (own []api.AddonPodIdentity) {
	for _, association := range all {
		if awssdk.ToString(association.OwnerArn) == addonARN && addonARN != "" {
			own = append(own, spec.Reshape[api.AddonPodIdentity](association))
		}
	}
	return own
}

// AccessEntryOf converts an access entry's description to the file's type.
func AccessEntryOf(e aws.AccessEntry) plan.Observed[api.AccessEntry] {
	return toObserved[api.AccessEntry](e, e.PrincipalArn, e.AccessEntryArn)
}

// PodIdentityOf converts a pod identity association's description to the file's type.
func PodIdentityOf(p types.PodIdentityAssociation) plan.Observed[api.PodIdentity] {
	return toObserved[api.PodIdentity](p, p.AssociationId, p.AssociationArn)
}

func convertAll[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
