package ami

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImageNameGivesItsVersionAndParameter(t *testing.T) {
	for _, want := range []Image{{
		Name: "amazon-eks-node-al2023-arm64-standard-1.33-v20250101", Version: 33,
		Parameter: "/aws/service/eks/optimized-ami/%s/amazon-linux-2023/arm64/standard/recommended/image_id",
	}, {
		Name: "amazon-eks-gpu-node-1.33-v20250101", Version: 33,
		Parameter: "/aws/service/eks/optimized-ami/%s/amazon-linux-2-gpu/recommended/image_id",
	}, {
		Name: "bottlerocket-aws-k8s-1.33-aarch64-v1.40.0-abc", Version: 33,
		Parameter: "/aws/service/bottlerocket/aws-k8s-%s/arm64/latest/image_id",
	}, {
		Name: "resolve:ssm:/aws/service/bottlerocket/aws-k8s-1.33/x86_64/latest/image_id", Version: 33,
		Parameter: "/aws/service/bottlerocket/aws-k8s-%s/x86_64/latest/image_id",
	}, {
		Name: "bottlerocket-aws-k8s-1.35-nvidia-fips-x86_64-v1.53.0-abc", Version: 35,
		Parameter: "/aws/service/bottlerocket/aws-k8s-%s-nvidia-fips/x86_64/latest/image_id",
	}, {
		Name: "golden-1.33",
	}} {
		require.Equal(t, want, Parse(want.Name))
	}
}
