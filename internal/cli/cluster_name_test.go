package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestARNGivesANewRunItsNameRegionAndAccount(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.eksflow(exitOK, "upgrade "+shopARN+" --to 1.34 --region us-west-2")
		require.Equal(t, shop, lastInput[api.UpgradeInput](f).Cluster)

		f.eksflow(exitOK, "rollback "+shopARN)
		require.Equal(t, shop, lastInput[api.RollbackInput](f).Cluster)

		f.eksflow(exitOK, "import "+shopARN)
		require.Equal(t, shop, lastInput[api.ImportInput](f).Cluster)

		for _, names := range []string{
			shopARN + " --confirm shop", shopARN + " --confirm " + shopARN,
			"shop --region us-west-2 --confirm " + shopARN,
		} {
			f.eksflow(exitOK, "teardown "+names)
			require.Equal(t, shop, lastInput[api.TeardownInput](f).Cluster)
		}

		// The workflow refuses a confirmation that names another cluster.
		f.eksflow(exitOK, "teardown other --region us-west-2 --confirm "+shopARN)
		require.Equal(t, "shop", lastInput[api.TeardownInput](f).Confirm)

		file := f.writeFile("cluster.yaml", "{apiVersion: eksflow/v1, kind: Cluster, name: other, region: us-east-1}")
		f.eksflow(exitOK, "apply -f "+file+" --name "+shopARN)
		require.Equal(t, shop, lastInput[api.ApplyInput](f).Spec.Ref())
	})
}

func TestARNSelectsAmongClustersOfOneName(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.openRun("in-oregon", api.PhaseRunning)
		f.openRun("in-ireland", api.PhaseRunning).status.Cluster.Region = "eu-west-1"

		require.Contains(t, f.eksflow(exitBadInput, "status shop"), "could mean any of these runs")
		for _, command := range []string{"status ", "list ", "report "} {
			output := f.eksflow(exitOK, command+shopARN)
			require.Contains(t, output, "in-oregon")
			require.NotContains(t, output, "in-ireland")
		}
	})
}

func TestARNNamesAFleetsCluster(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		fleet := f.openRun("fleet", api.PhaseRunning)
		fleet.workflowType = api.UpgradeFleetType

		f.eksflow(exitOK, "fleet skip --workflow-id fleet --cluster "+shopARN)

		require.Equal(t, []any{api.Skip{Cluster: "123456789012/us-west-2/shop", By: userName()}}, fleet.updates)
	})
}

func TestWrongOrConflictingARNIsBadInput(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		for commandLine, want := range map[string]string{
			"rollback " + shopARN +
				" --region us-east-1": "--region is us-east-1, but the cluster's ARN is in us-west-2",
			"status " + shopARN +
				" --account 210987654321": "--account is 210987654321, but the cluster's ARN is in 123456789012",
			"rollback arn:aws:ecs:us-west-2:123456789012:cluster/shop":     "is not an EKS cluster's ARN",
			"list arn:aws:eks:us-west-2:123456789012:nodegroup/shop/web/1": "is not an EKS cluster's ARN",
			"status arn:aws:eks:us-west-2:123456789012:cluster/":           "is not an EKS cluster's ARN",
			"status arn:shop":                    "is not an EKS cluster's ARN",
			"teardown shop --confirm " + shopARN: "another region or account",
			"teardown shop --region us-west-2 --account 210987654321 --confirm " + shopARN: "another region or account",
		} {
			require.Contains(t, f.eksflow(exitBadInput, commandLine), want)
		}
		require.Empty(t, f.runs)
	})
}
