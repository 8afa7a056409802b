package apply

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func profileFor(name, namespace string) plan.Observed[api.FargateProfile] {
	observed := plan.Observed[api.FargateProfile]{ID: name, Spec: api.FargateProfile{Name: name}}
	observed.Spec.Selectors = []api.FargateSelector{{Namespace: namespace}}
	return observed
}

func TestReplacementProfileSortsJustBeforeTheProfileItReplaces(t *testing.T) {
	for name, earlier := range map[string]string{
		"apps": "a", "b": "apps", "default": "coredns", "fp-2": "fp-1", "Web": "Api", "1st": "0",
	} {
		old := profileFor(name, "shop")
		other := profileFor(earlier, "*")
		want := old.Spec
		for range 3 {
			next := replacementProfileName(want, old.ID, []plan.Observed[api.FargateProfile]{old},
				[]plan.Observed[api.FargateProfile]{old, other})
			require.Less(t, next, old.ID)
			require.Greater(t, next, other.ID)
			require.Regexp(t, `^[0-9A-Za-z][\w-]*`+name+`-[0-9a-f]{6}$`, next)
			old.ID = next
		}
	}
	old := []plan.Observed[api.FargateProfile]{profileFor("apps", "shop")}
	require.Regexp(t, `^apps-[0-9a-f]{6}$`, replacementProfileName(profileFor("apps", "other").Spec, "apps", old, old))
}
