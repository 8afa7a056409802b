package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestApplyThatLeavesADifferenceNeedsAttention(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34"})
	h.kubectlApply(configMap("shared", "theirs"))
	const target = "target: {apiVersion: v1, kind: ConfigMap, namespace: default, name: shared}"
	run := h.apply("patches: [{name: first, " + target +
		", apply: {data: {key: one}}}, {name: second, dependsOn: [first], " + target + ", apply: {data: {key: two}}}]")
	run.wantExit(6).wantOutput("still differs from its file: Apply patch first to ConfigMap default/shared", "data.key")
	require.NotContains(t, run.output(), "matches its file")
}

func TestDryRunFindsMissingAWSResources(t *testing.T) {
	h := setupWorker(t)
	file := `version: 1.34
roleArn: ROLE/mistyped
resourcesVpcConfig: {subnetIds: [subnet-a, subnet-0123456789abcdef0], securityGroupIds: [sg-0123456789abcdef0]}
nodeGroups: [{name: web, nodeRole: ROLE/node, launchTemplate: {name: mistyped}}]
podIdentities: [{namespace: shop, serviceAccount: web, roleArn: 'arn:aws:iam::210987654321:role/elsewhere'}]`
	found := func(code int) (findings []string) {
		for _, f := range h.apply(file, "--dry-run", "-o", "json").wantExit(code).decodeRun().Plan.Findings {
			findings = append(findings, f.Label()+" "+f.Object)
		}
		return findings
	}
	missing := []string{
		"blocker subnet subnet-0123456789abcdef0", "blocker security group sg-0123456789abcdef0",
		"blocker launch template mistyped", "warning podIdentities",
	}
	require.ElementsMatch(t, append(missing, "blocker IAM role "+rolePrefix+"mistyped"), found(3))

	h.addFault(scenario.Fault{Kind: scenario.Error, Operation: "GetRole", Status: 403, Code: "AccessDenied"})
	// EKS itself makes that call for whoever creates a node group.
	missing = append(missing, "blocker iam:GetRole")
	require.ElementsMatch(t,
		append(missing, "warning IAM role "+rolePrefix+"mistyped", "warning IAM role "+rolePrefix+"node"), found(3))
	require.Empty(t, h.awsWrites())
}
