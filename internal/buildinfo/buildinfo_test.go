package buildinfo

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVersionIsTheLinkedOneOrDev(t *testing.T) {
	require.Equal(t, "dev", Version())
	t.Cleanup(func() { version = "" })
	version = "v1.2.3"
	require.Equal(t, "v1.2.3", Version())
}
