package validate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/controllers"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestBuiltInControllersFollowTheRulesForUsersEntries(t *testing.T) {
	var ps strict.Problems
	checkControllers(&ps, controllers.NewTable(nil))
	require.NoError(t, ps.Err())
}

func TestMistakesInAControllerEntry(t *testing.T) {
	const image, row = "images: [a/b], ", `{from: "1.10", tested: {max: "1.33"}}`
	for fields, want := range map[string]string{
		"images: []":                                                              "controllers[0].images: has 0 items",
		"images: [r.example/a/b]":                                                 "with no registry or tag",
		`images: ["a/b:1.0"]`:                                                     "with no registry or tag",
		image + "read: yesterday":                                                 "is not a date",
		image + `through: "2.0"`:                                                  "there is none",
		image + `versions: [{from: "1.0"}]`:                                       "names no Kubernetes version",
		image + "versions: [{from: x}]":                                           "is not a version of the controller",
		image + "versions: [" + row + ", " + row + "]":                            "list the oldest first",
		image + "sameMinor: true, versions: [" + row + "]":                        "keep one",
		image + `through: "1.9", versions: [` + row + "]":                         "older than the last row's 1.10",
		image + `versions: [{from: "1.0", requires: {min: "1.34", max: "1.30"}}]`: "swap them",
	} {
		var entry api.Controller
		_, ps := strict.YAML([]byte("{name: ours, "+fields+"}"), &entry)
		require.Empty(t, ps, fields)
		checkControllers(&ps, []api.Controller{entry})
		require.ErrorContains(t, ps.Err(), want, fields)
	}
}
