package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
)

// AddonSchema returns the JSON schema of one version's configuration values. It is empty if EKS has none.
func (s *Session) AddonSchema(ctx context.Context, name, version string) (string, error) {
	out, err := s.EKS.DescribeAddonConfiguration(ctx, &eks.DescribeAddonConfigurationInput{AddonName: &name, AddonVersion: &version})
	if _, none := refusal(err, "ResourceNotFound", "InvalidParameter"); none {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return aws.ToString(out.ConfigurationSchema), nil
}
