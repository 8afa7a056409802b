package observe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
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
		Spec: spec.Reshape[T](description), ID: aws.ToString(id), ARN: aws.ToString(arn),
		Status: common.Status, CreatedAt: common.CreatedAt.UTC(), Tags: common.Tags,
	}
	for _, issue := range common.Health.Issues {
		h.Issues = append(h.Issues, fmt.Sprintf("%s: %s", issue.Code, issue.Message))
	}
	return h
}

// ClusterOf converts a cluster's description to a file's settings.
func ClusterOf(c types.Cluster) plan.Observed[spec.Settings] {
	h := toObserved[spec.Settings](c, c.Name, c.Arn)
	h.Spec.AccessConfig = spec.AccessConfig{AuthenticationMode: cmp.Or(h.Spec.AccessConfig.AuthenticationMode, types.AuthenticationModeConfigMap)}
	return h
}

// NodeGroupOf converts a node group's description to the file's type.
func NodeGroupOf(g types.Nodegroup) plan.Observed[spec.NodeGroup] {
	version := spec.MinorOf(aws.ToString(g.Version))
	g.Version = nil
	h := toObserved[spec.NodeGroup](g, g.NodegroupName, g.NodegroupArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	h.Spec.Version = version
	return h
}

// FargateProfileOf converts a Fargate profile's description to the file's type.
func FargateProfileOf(p types.FargateProfile) plan.Observed[spec.FargateProfile] {
	h := toObserved[spec.FargateProfile](p, p.FargateProfileName, p.FargateProfileArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	return h
}

// AddonOf converts an add-on's description to the file's type.
func AddonOf(a types.Addon) plan.Observed[spec.Addon] {
	h := toObserved[spec.Addon](a, a.AddonName, a.AddonArn)
	h.Spec.Name = h.ID
	h.Spec.Version = aws.ToString(a.AddonVersion)
	switch values := aws.ToString(a.ConfigurationValues); {
	case values == "":
		h.Spec.ConfigurationValues = nil
	case json.Valid([]byte(values)):
		h.Spec.ConfigurationValues = json.RawMessage(values)
	}
	return h
}

// AccessEntryOf converts an access entry's description to the file's type.
func AccessEntryOf(e cloud.AccessEntry) plan.Observed[spec.AccessEntry] {
	return toObserved[spec.AccessEntry](e, e.PrincipalArn, e.AccessEntryArn)
}

// PodIdentityOf converts a pod identity association's description to the file's type.
func PodIdentityOf(p types.PodIdentityAssociation) plan.Observed[spec.PodIdentity] {
	return toObserved[spec.PodIdentity](p, p.AssociationId, p.AssociationArn)
}

func convertAll[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
