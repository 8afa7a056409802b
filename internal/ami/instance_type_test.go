package ami_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/ami"
)

func TestKindSuitsTheProcessorAndTheAccelerator(t *testing.T) {
	const al2023 = "AL2023_x86_64_STANDARD"
	for _, test := range []struct {
		like         ami.Kind
		instanceType string
		want         ami.Kind
	}{
		{al2023, "m7i-flex.large", al2023},
		{al2023, "g4ad.xlarge", al2023},
		{al2023, "a1.large", "AL2023_ARM_64_STANDARD"},
		{al2023, "im4gn.large", "AL2023_ARM_64_STANDARD"},
		{al2023, "g5g.xlarge", "AL2023_ARM_64_NVIDIA"},
		{al2023, "p6-b200.48xlarge", "AL2023_x86_64_NVIDIA"},
		{al2023, "trn1.2xlarge", "AL2023_x86_64_NEURON"},
		{"AL2_x86_64", "inf2.xlarge", "AL2_x86_64_GPU"},
		{"BOTTLEROCKET_x86_64", "inf2.xlarge", "BOTTLEROCKET_x86_64"},
		{"BOTTLEROCKET_x86_64_FIPS", "g6.xlarge", "BOTTLEROCKET_x86_64_NVIDIA_FIPS"},
		{"WINDOWS_CORE_2022_x86_64", "g5.xlarge", "WINDOWS_CORE_2022_x86_64"},
		{"WINDOWS_CORE_2022_x86_64", "t4g.large", ""},
		{"", "m5.large", ""},
	} {
		require.Equal(t, test.want, test.like.For([]string{test.instanceType}), "%v", test)
	}
}
