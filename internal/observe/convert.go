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
func toObserved[T any](description any, id, arn *string) plan.Held[T] {
	common := spec.Reshape[commonFields](description)
	h := plan.Held[T]{
		Spec: spec.Reshape[T](description), ID: aws.ToString(id), ARN: aws.ToString(arn),
		Status: common.Status, CreatedAt: common.CreatedAt.UTC(), Tags: common.Tags,
	}
	for _, issue := range common.Health.Issues {
		h.Issues = append(h.Issues, fmt.Sprintf("%s: %s", issue.Code, issue.Message))
	}
	return h
}

// ClusterOf converts a cluster's description to a file's settings.
func ClusterOf(c types.Cluster) plan.Held[spec.Settings] {
	h := toObserved[spec.Settings](c, c.Name, c.Arn)
	h.Spec.AccessConfig = spec.AccessConfig{AuthenticationMode: cmp.Or(h.Spec.AccessConfig.AuthenticationMode, types.AuthenticationModeConfigMap)}
	return h
}

// GroupOf converts a node group's description to the file's type.
func GroupOf(g types.Nodegroup) plan.Held[spec.NodeGroup] {
	version := spec.MinorOf(aws.ToString(g.Version))
	g.Version = nil
	h := toObserved[spec.NodeGroup](g, g.NodegroupName, g.NodegroupArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	h.Spec.Version = version
	return h
}

// ProfileOf converts a Fargate profile's description to the file's type.
func ProfileOf(p types.FargateProfile) plan.Held[spec.FargateProfile] {
	h := toObserved[spec.FargateProfile](p, p.FargateProfileName, p.FargateProfileArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	return h
}

// AddonOf converts an add-on's description to the file's type.
func AddonOf(a types.Addon) plan.Held[spec.Addon] {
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

// EntryOf converts an access entry's description to the file's type.
func EntryOf(e cloud.AccessEntry) plan.Held[spec.AccessEntry] {
	return toObserved[spec.AccessEntry](e, e.PrincipalArn, e.AccessEntryArn)
}

// PodIdentityOf converts a pod identity association's description to the file's type.
func PodIdentityOf(p types.PodIdentityAssociation) plan.Held[spec.PodIdentity] {
	return toObserved[spec.PodIdentity](p, p.AssociationId, p.AssociationArn)
}

func convertAll[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
