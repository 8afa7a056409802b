package validate

import (
	"regexp"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][A-Za-z0-9_-]{0,99}$`)
	regionName  = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]{1,20}){1,2}-[0-9]{1,2}$`)
	accountID   = regexp.MustCompile(`^[0-9]{12}$`)
	roleARN     = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]{1,576}$`)
	externalID  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	planHash    = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// checkClusterRef reports problems under prefix, which is empty or ends in a dot.
func checkClusterRef(ps *strict.Problems, prefix string, c api.ClusterRef) {
	required(ps, prefix+"name", c.Name, clusterName,
		"a cluster name: up to 100 letters, digits, hyphens and underscores")
	required(ps, prefix+"region", c.Region, regionName, "an AWS region, such as us-west-2")
	optional(ps, prefix+"account", c.Account, accountID, "an AWS account ID of 12 digits")
	if role := c.AssumeRole; role != nil {
		required(ps, prefix+"assumeRole.roleArn", role.RoleARN, roleARN, aRole)
		optional(ps, prefix+"assumeRole.externalId", role.ExternalID, externalID,
			"an external ID: letters, digits and +=,.@:/_-")
	}
}

const (
	aRole     = "a role's ARN, such as arn:aws:iam::123456789012:role/NAME"
	aPlanHash = "a plan hash: the 16 characters that a dry run prints"
)

func checkRunOptions(ps *strict.Problems, o api.RunOptions) {
	optional(ps, "planHash", o.PlanHash, planHash, aPlanHash)
}
