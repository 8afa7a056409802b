package aws

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestImageNameGivesItsVersionAndParameter(t *testing.T) {
	for name, parameter := range map[string]string{
		"amazon-eks-node-al2023-arm64-standard-1.33-v20250101":                      "/aws/service/eks/optimized-ami/%s/amazon-linux-2023/arm64/standard/recommended/image_id",
		"amazon-eks-gpu-node-1.33-v20250101":                                        "/aws/service/eks/optimized-ami/%s/amazon-linux-2-gpu/recommended/image_id",
		"bottlerocket-aws-k8s-1.33-aarch64-v1.40.0-abc":                             "/aws/service/bottlerocket/aws-k8s-%s/arm64/latest/image_id",
		"resolve:ssm:/aws/service/bottlerocket/aws-k8s-1.33/x86_64/latest/image_id": "/aws/service/bottlerocket/aws-k8s-%s/x86_64/latest/image_id",
	} {
		require.Equal(t, Image{Name: name, Parameter: parameter, Version: api.MinorOf("1.33")}, parseImageName(name))
	}
	require.Equal(t, Image{Name: "golden-1.33"}, parseImageName("golden-1.33"))
}
