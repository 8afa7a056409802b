package preflight

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestPlannedImagesMustFitTheirClassAndMinor(t *testing.T) {
	server := awstest.New(t)
	images := map[string][2]string{
		"ami-01": {"amazon-eks-node-al2023-x86_64-standard-1.34-v20260101", "x86_64"},
		"ami-02": {"acme-base-1.20.3", "arm64"},
		"ami-03": {"acme-eks-1.33-v7", "x86_64"},
		"ami-04": {"bottlerocket-aws-k8s-1.34-x86_64-v1.51.0-47438798", "x86_64"},
	}
	server.Handle("DescribeImages", func(r awstest.Request) (string, *awstest.Error) {
		for id, image := range images {
			if r.Form.Get("ImageId.1") == id || r.Form.Get("Filter.1.Value.1") == image[0] {
				return fmt.Sprintf("<imagesSet><item><name>%s</name><architecture>%s</architecture></item></imagesSet>",
					image[0], image[1]), nil
			}
		}
		return "", &awstest.Error{Status: 400, Code: "InvalidAMIID.NotFound"}
	})
	server.Respond("GetParameter", `{"Parameter":{"Value":"a password"}}`)
	s := &clusterState{}
	s.Cluster = &observe.Cluster{AWS: server.Session()}
	for list, want := range map[string]string{
		"ami-01,acme-base-1.20.3": "",
		"al2023@v20260101":        "",
		"ami-01":                  "it needs an image for arm64 too, which ami-01 lacks; list several with commas",
		"ami-03,ami-02":           "by its name, the image acme-eks-1.33-v7 is for 1.33",
		"ami-09":                  "ami-09 names no image that this account can use in this region",
		"/shop/password":          "/shop/password names no image that this account can use in this region",
		"ami-04": images["ami-04"][0] + " is of the family Bottlerocket, and the class is set up for AL2023, " +
			"which eksflow does not change",
	} {
		fault, err := s.faultOfImages(t.Context(), plan.PlannedImages{
			Minor: 34, Terms: ami.ParseTerms(list), Family: "AL2023", Architectures: []string{"amd64", "arm64"},
		})
		require.NoError(t, err)
		require.Equal(t, want, fault, list)
	}
	require.NotContains(t, fmt.Sprint(server.Requests("DescribeImages")), "a password")
}

func TestNextImageCuresAnAliasOtherThanAL2(t *testing.T) {
	for alias, cured := range map[string]bool{"al2023@v20250203": true, "al2@latest": false} {
		class := decodeClass(t, `{"metadata":{"name":"c"},"spec":{"amiSelectorTerms":[{"alias":"`+alias+`"}]}}`)
		finding := cureByImages(api.Finding{Severity: api.SeverityBlocker}, class,
			[]plan.PlannedImages{{Class: "c", Title: "the step"}})
		require.Equal(t, cured, finding.CuredBy == "the step" && !finding.IsBlocking(), alias)
	}
}

func decodeClass(t *testing.T, source string) (class nodeClass) {
	require.NoError(t, json.Unmarshal([]byte(source), &class))
	return class
}

func TestDeniedHoldNamesTheWayToDoWithout(t *testing.T) {
	f := newFakeCluster(t)
	f.denied = []string{"patch nodepools.karpenter.sh"}
	p := &plan.Plan{}
	for _, action := range []api.Action{
		plan.ReleaseNodePool.New(plan.PoolResource("spot"), plan.PoolRelease{}, api.Change{}),
		plan.HoldNodePools.New(api.Resource{}, plan.PoolHold{}, api.Change{}),
	} {
		action.Hop = 34
		p.Add(action)
	}
	results, err := checkKubernetesPermissions(t.Context(), PermissionsRequest{Cluster: f.connect(), Plan: p})
	require.NoError(t, err)
	findings := results.findings(false)
	require.Len(t, findings, 1)
	require.True(t, findings[0].IsBlocking())
	require.Regexp(t, "patch nodepools.karpenter.sh.*--karpenter free.*deploy/rbac", findings[0].String())
}
