package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestEveryAddonCanGoBackBeforeTheControlPlane(t *testing.T) {
	offers := catalog.New(scenario.Scenario{})
	for _, addon := range offers.Addons {
		for _, version := range []string{"1.32", "1.33", "1.34", "1.35", "1.36", "1.37"} {
			former := offers.DefaultAddonVersion(addon.Name, catalog.AddMinors(version, -1))
			require.True(t, offers.IsCompatible(addon.Name, former, version), "%s %s on %s", addon.Name,
				former, version)
			require.NotEmpty(t, offers.DefaultAddonVersion(addon.Name, version), "%s on %s", addon.Name, version)
		}
	}
}
