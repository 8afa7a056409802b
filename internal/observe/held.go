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

// described is what EKS's descriptions of all its resources have in common.
type described struct {
	Status    string
	CreatedAt time.Time
	Tags      map[string]string
	Health    struct {
		Issues []struct{ Code, Message string }
	}
}

func held[T any](description any, id, arn *string) plan.Held[T] {
	common := spec.Reshape[described](description)
	h := plan.Held[T]{
		Spec: spec.Reshape[T](description), ID: aws.ToString(id), ARN: aws.ToString(arn),
		Status: common.Status, CreatedAt: common.CreatedAt.UTC(), Tags: common.Tags,
	}
	for _, issue := range common.Health.Issues {
		h.Issues = append(h.Issues, fmt.Sprintf("%s: %s", issue.Code, issue.Message))
	}
	return h
}

// ClusterOf puts a cluster in a file's terms.
func ClusterOf(c types.Cluster) plan.Held[spec.Settings] {
	h := held[spec.Settings](c, c.Name, c.Arn)
	h.Spec.AccessConfig = spec.AccessConfig{AuthenticationMode: cmp.Or(h.Spec.AccessConfig.AuthenticationMode, types.AuthenticationModeConfigMap)}
	return h
}

// GroupOf puts a node group in a file's terms.
func GroupOf(g types.Nodegroup) plan.Held[spec.NodeGroup] {
	version := spec.MinorOf(aws.ToString(g.Version))
	g.Version = nil
	h := held[spec.NodeGroup](g, g.NodegroupName, g.NodegroupArn)
	h.Spec.Name, h.Spec.Version = cmp.Or(h.Tags[plan.NameTag], h.ID), version
	return h
}

// ProfileOf puts a Fargate profile in a file's terms.
func ProfileOf(p types.FargateProfile) plan.Held[spec.FargateProfile] {
	h := held[spec.FargateProfile](p, p.FargateProfileName, p.FargateProfileArn)
	h.Spec.Name = cmp.Or(h.Tags[plan.NameTag], h.ID)
	return h
}

// AddonOf puts an add-on in a file's terms.
func AddonOf(a types.Addon) plan.Held[spec.Addon] {
	h := held[spec.Addon](a, a.AddonName, a.AddonArn)
	h.Spec.Name, h.Spec.Version = h.ID, aws.ToString(a.AddonVersion)
	switch values := aws.ToString(a.ConfigurationValues); {
	case values == "":
		h.Spec.ConfigurationValues = nil
	case json.Valid([]byte(values)):
		h.Spec.ConfigurationValues = json.RawMessage(values)
	}
	return h
}

// EntryOf puts an access entry in a file's terms.
func EntryOf(e cloud.Entry) plan.Held[spec.AccessEntry] {
	return held[spec.AccessEntry](e, e.PrincipalArn, e.AccessEntryArn)
}

// PodIdentityOf puts a pod identity association in a file's terms.
func PodIdentityOf(p types.PodIdentityAssociation) plan.Held[spec.PodIdentity] {
	return held[spec.PodIdentity](p, p.AssociationId, p.AssociationArn)
}

func allOf[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
