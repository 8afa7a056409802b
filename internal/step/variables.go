package step

import (
	"context"
	"encoding/json"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// Variables returns the lookup of the cluster's variables. It asks AWS only for those that are used, and once for each.
func (a *Attempt) Variables(ctx context.Context) variables.Lookup {
	known := map[variables.Variable]string{
		{Kind: variables.Cluster, Name: variables.Name}:    a.Name,
		{Kind: variables.Cluster, Name: variables.Region}:  a.Ref.Region,
		{Kind: variables.Cluster, Name: variables.Account}: a.AWS.Account,
	}
	return func(v variables.Variable) (_ string, err error) {
		switch {
		case known[v] != "":
		case v.Kind == variables.Role:
			known[v], err = a.roleARN(ctx, v)
		default:
			known[v], err = a.vpcID(ctx)
		}
		return known[v], err
	}
}

func (a *Attempt) vpcID(ctx context.Context) (string, error) {
	cluster, err := a.Describe(ctx)
	switch {
	case aws.IsNotFound(err) && a.Pinned.ARN == "":
		return variables.UnknownVPC, nil
	case err != nil:
		return "", err
	case cluster.ResourcesVpcConfig == nil || awssdk.ToString(cluster.ResourcesVpcConfig.VpcId) == "":
		return "", problem.Await("EKS to show the cluster's VPC")
	}
	return *cluster.ResourcesVpcConfig.VpcId, nil
}

// roleARN finds a role in the run's file or, if that has none, among those that eksflow has created for the cluster.
func (a *Attempt) roleARN(ctx context.Context, v variables.Variable) (string, error) {
	if arn := a.Roles[v.Name]; arn != "" {
		return arn, nil
	}
	var live plan.Live
	if a.Roles == nil {
		if err := a.ReadIAM(ctx, &live, nil, false); err != nil {
			return "", err
		}
	}
	if i := slices.IndexFunc(live.IAM.Roles, func(r plan.Role) bool { return r.Tags[plan.NameTag] == v.Name }); i >= 0 {
		return live.IAM.Roles[i].ARN, nil
	}
	return "", problem.New(problem.BadInput, "%.80s names no role of cluster %s; correct it, add the role to the "+
		"cluster file's iam.roles, or write $${ for plain text", v, a.Name)
}

// ExpandAddonValues expands the variables in an add-on's configuration values. Values that are YAML text become JSON
// first, in which a variable's value cannot turn into a number.
func (a *Attempt) ExpandAddonValues(ctx context.Context, settings api.AddonSettings) (api.AddonSettings, error) {
	written := spec.AddonConfiguration(settings)
	if !variables.In(written) {
		return settings, nil
	}
	values := json.RawMessage(written)
	if !json.Valid(values) {
		parsed, err := plan.ParseAddonValues(written)
		if err != nil {
			return settings, problem.New(problem.BadInput, "an add-on's configurationValues are not valid YAML")
		}
		values = plan.MustEncode(parsed)
	}
	var err error
	settings.ConfigurationValues, err = variables.Expand(values, a.Variables(ctx))
	return settings, err
}
