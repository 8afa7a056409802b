package cloud

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/eksflow/eksflow/internal/plan"
)

// Exists looks a reference up, and also names the IAM action that this takes. What is in another account cannot be seen, and passes.
func (s *Session) Exists(ctx context.Context, ref plan.Reference) (exists bool, action string, err error) {
	switch ref.Kind {
	case plan.SubnetReference:
		found, err := s.FreeAddresses(ctx, []string{ref.ID})
		return len(found) > 0, "ec2:DescribeSubnets", err
	case plan.GroupReference:
		found, err := s.securityGroups(ctx, filter("group-id", ref.ID))
		return len(found) > 0, "ec2:DescribeSecurityGroups", err
	case plan.RoleReference:
		exists, err = s.roleExists(ctx, ref.ID)
		return exists, "iam:GetRole", err
	case plan.TemplateReference:
		exists, err = s.templateExists(ctx, ref.ID, cmp.Or(ref.Version, "$Default"))
		return exists, "ec2:DescribeLaunchTemplateVersions", err
	}
	return false, "", fmt.Errorf("eksflow cannot look up %s", ref)
}

func (s *Session) roleExists(ctx context.Context, role string) (bool, error) {
	if parsed, _ := arn.Parse(role); parsed.AccountID != s.Account {
		return true, nil
	}
	_, err := iam.NewFromConfig(s.config).GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(role))})
	if _, absent := refusal(err, "NoSuchEntity"); absent {
		return false, nil
	}
	return err == nil, err
}

func (s *Session) templateExists(ctx context.Context, idOrName, version string) (bool, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: &idOrName, Versions: []string{version}}
	if templateID.MatchString(idOrName) {
		in.LaunchTemplateId, in.LaunchTemplateName = &idOrName, nil
	}
	out, err := s.ec2().DescribeLaunchTemplateVersions(ctx, in)
	if IsGone(err) {
		return false, nil
	}
	return err == nil && len(out.LaunchTemplateVersions) > 0, err
}

var templateID = regexp.MustCompile(`^lt-[0-9a-f]{17}$`)
