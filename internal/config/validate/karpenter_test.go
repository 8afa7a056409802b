package validate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestImagesOfNodePoolsAreChecked(t *testing.T) {
	check := func(pool string, images map[api.Version]string) error {
		var ps strict.Problems
		checkKarpenter(&ps, api.UpgradeStrategy{NodePools: map[string]api.NodePoolChoice{pool: {Images: images}}})
		return ps.Err()
	}
	for _, good := range []string{
		"ami-0123abcd, ami-0456", "al2023@v20260101", "bottlerocket@latest", "acme-node-1.34-*", "/acme/eks/1.34/ami",
	} {
		require.NoError(t, check("spot", map[api.Version]string{34: good}))
	}
	for bad, want := range map[string]string{
		"": "give an AMI's ID", "ami-01,": "give an AMI's ID", "a\nb c": "give an AMI's ID",
		"al2023@20260101": "give an alias such as", "al2023@latest,ami-01": "give it alone",
	} {
		err := check("spot", map[api.Version]string{34: bad})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "nodePools.spot.images.1.34")
	}
	require.ErrorContains(t, check("spot", nil), "is missing")
	require.ErrorContains(t, check("Spot!", nil), "the name of a NodePool")
}
