package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestApplyThatLeavesADifferenceIsNoPlainSuccess(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34"})
	w.create(configMap("shared", "theirs"))
	const target = "target: {apiVersion: v1, kind: ConfigMap, namespace: default, name: shared}"
	run := w.apply("patches: [{name: first, " + target +
		", apply: {data: {key: one}}}, {name: second, dependsOn: [first], " + target + ", apply: {data: {key: two}}}]")
	run.exits(6).says("still differs from its file: Apply patch first to ConfigMap default/shared", "data.key")
	require.NotContains(t, run.output(), "matches its file")
}

func TestWhatAWSLacksIsFoundInTheDryRun(t *testing.T) {
	w := withoutCluster(t)
	file := `version: 1.34
roleArn: ROLE/mistyped
resourcesVpcConfig: {subnetIds: [subnet-a, subnet-0123456789abcdef0], securityGroupIds: [sg-0123456789abcdef0]}
nodeGroups: [{name: web, nodeRole: ROLE/node, launchTemplate: {name: mistyped}}]
podIdentities: [{namespace: shop, serviceAccount: web, roleArn: 'arn:aws:iam::210987654321:role/elsewhere'}]`
	found := func(code int) (findings []string) {
		for _, f := range w.apply(file, "--dry-run", "-o", "json").exits(code).report().Plan.Findings {
			findings = append(findings, f.Label()+" "+f.Object)
		}
		return findings
	}
	missing := []string{
		"blocker subnet subnet-0123456789abcdef0", "blocker security group sg-0123456789abcdef0",
		"blocker launch template mistyped", "warning podIdentities",
	}
	require.ElementsMatch(t, append(missing, "blocker IAM role "+roles+"mistyped"), found(3))

	w.fault(scenario.Fault{Kind: scenario.Error, Operation: "GetRole", Status: 403, Code: "AccessDenied"})
	// EKS itself makes that call for whoever creates a node group.
	missing = append(missing, "blocker iam:GetRole")
	require.ElementsMatch(t,
		append(missing, "warning IAM role "+roles+"mistyped", "warning IAM role "+roles+"node"), found(3))
	require.Empty(t, w.writes())
}
