package apply

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func profileFor(name, namespace string) plan.Observed[spec.FargateProfile] {
	observed := plan.Observed[spec.FargateProfile]{ID: name, Spec: spec.FargateProfile{Name: name}}
	observed.Spec.Selectors = []spec.Selector{{Namespace: namespace}}
	return observed
}

func TestReplacementProfileSortsJustBeforeTheProfileItReplaces(t *testing.T) {
	for name, earlier := range map[string]string{"apps": "a", "b": "apps", "default": "coredns", "fp-2": "fp-1", "Web": "Api", "1st": "0"} {
		old := profileFor(name, "shop")
		other := profileFor(earlier, "*")
		want := old.Spec
		for range 3 {
			next := replacementProfileName(want, old.ID, []plan.Observed[spec.FargateProfile]{old}, []plan.Observed[spec.FargateProfile]{old, other})
			require.Less(t, next, old.ID)
			require.Greater(t, next, other.ID)
			require.Regexp(t, `^[0-9A-Za-z][\w-]*`+name+`-[0-9a-f]{6}$`, next)
			old.ID = next
		}
	}
	old := []plan.Observed[spec.FargateProfile]{profileFor("apps", "shop")}
	require.Regexp(t, `^apps-[0-9a-f]{6}$`, replacementProfileName(profileFor("apps", "other").Spec, "apps", old, old))
}
