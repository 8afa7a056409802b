package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/stretchr/testify/require"
)

func TestSimulatedDenialCountsOnlyIfNoConditionKeyWasMissing(t *testing.T) {
	for name, test := range map[string]struct {
		missing                  []string
		byOrganization, untagged bool
		want                     Verdict
	}{
		"no condition": {want: Denied},
		"conditions of other services": {
			missing: []string{"ec2:LaunchTemplate", "iam:PassedToService", "aws:TagKeys"}, want: Denied,
		},
		"a tag that the group lacks": {missing: []string{"aws:ResourceTag/team"}, want: Denied},
		"a tag that was not read":    {missing: []string{"aws:ResourceTag/team"}, untagged: true, want: Unknown},
		"the caller's network":       {missing: []string{"aws:SourceVpc"}, want: Unknown},
		"the caller's instance":      {missing: []string{"ec2:SourceInstanceARN"}, want: Unknown},
		"the caller's session tags":  {missing: []string{"aws:PrincipalTag/kubernetes-namespace"}, want: Unknown},
		"a key of the call itself":   {missing: []string{"eks:kubernetesVersion"}, want: Unknown},
		"an organization's policy":   {byOrganization: true, want: Unknown},
	} {
		result := types.EvaluationResult{
			EvalActionName:       new("eks:UpdateNodegroupVersion"),
			EvalDecision:         types.PolicyEvaluationDecisionTypeImplicitDeny,
			MissingContextValues: test.missing,
			OrganizationsDecisionDetail: &types.OrganizationsDecisionDetail{
				AllowedByOrganizations: !test.byOrganization,
			},
		}
		require.Equal(t, test.want, verdictFromResult(result, !test.untagged), name)
	}
}
