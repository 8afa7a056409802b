package cloud_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/cloud"
)

func TestRefusedNoOpIsToldFromARefusedChange(t *testing.T) {
	for message, noOp := range map[string]bool{
		"No changes needed for the logging config provided":             true,
		"Cluster is already at the desired configuration":               true,
		"Unsupported authentication mode update from API to API":        true,
		"Unsupported authentication mode update from CONFIG_MAP to API": false,
		"Only one type of update can be allowed":                        false,
	} {
		require.Equal(t, noOp, cloud.IsNoChange(&types.InvalidParameterException{Message: &message}), message)
	}
	require.False(t, cloud.IsNoChange(nil))
}
