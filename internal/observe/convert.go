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
	h := plan.Observed[T]{
		Spec: spec.Reshape[T](description), ID: awssdk.ToString(id), ARN: awssdk.ToString(arn),
		Status: common.Status, CreatedAt: common.CreatedAt.UTC(), Tags: common.Tags,
	}
	for _, issue := range common.Health.Issues {
		h.Issues = append(h.Issues, fmt.Sprintf("%s: %s", issue.Code, issue.Message))
	}
	return h
}

// ClusterOf converts a cluster's description to a file's settings.
func ClusterOf(c types.Cluster) plan.Observed[api.ClusterSettings] {
	h := toObserved[api.ClusterSettings](c, c.Name, c.Arn)
	h.Spec.AccessConfig = api.AccessConfig{
		AuthenticationMode: cmp.Or(h.Spec.AccessConfig.AuthenticationMode, types.AuthenticationModeConfigMap),
	}
	return h
}

// NodeGroupOf converts a node group's description to the file's type.
func NodeGroupOf(g types.Nodegroup) plan.Observed[api.NodeGroup] {
	version := api.MinorOf(awssdk.ToString(g.Version))
	g.Version = nil
	h := toObserved[api.NodeGroup](g, g.NodegroupName, g.NodegroupArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	h.Spec.Version = version
	return h
}

// FargateProfileOf converts a Fargate profile's description to the file's type.
func FargateProfileOf(p types.FargateProfile) plan.Observed[api.FargateProfile] {
	h := toObserved[api.FargateProfile](p, p.FargateProfileName, p.FargateProfileArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	return h
}

// AddonOf converts an add-on's description to the file's type.
func AddonOf(a types.Addon) plan.Observed[api.Addon] {
	h := toObserved[api.Addon](a, a.AddonName, a.AddonArn)
	h.Spec.Name = h.ID
	h.Spec.Version = awssdk.ToString(a.AddonVersion)
	switch values := awssdk.ToString(a.ConfigurationValues); {
	case values == "":
		h.Spec.ConfigurationValues = nil
	case json.Valid([]byte(values)):
		h.Spec.ConfigurationValues = json.RawMessage(values)
	}
	return h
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
