package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestDryRunJudgesControllersHoweverTheyWereInstalled(t *testing.T) {
	const check = "controller-compatibility"
	cluster := smallCluster("1.32")
	cluster.Addons = append(cluster.Addons, scenario.Addon{Name: "metrics-server"})
	cluster.Manifests = yamlStream(
		withMetadata(deployment("autoscaler", "mirror.example.com/k8s/autoscaling/cluster-autoscaler:v1.32.1", 1),
			"annotations: {argocd.argoproj.io/tracking-id: platform}"),
		deployment("certificates", "r.example/jetstack/cert-manager-controller:v9.0.0", 1))
	h := setupCluster(t, cluster)
	h.helm("install", "nodes", h.writeChart("nodes",
		"Chart.yaml", "{apiVersion: v2, name: nodes, version: 1.0.0, kubeVersion: '<1.34.0-0'}",
		"templates/all.yaml", deployment("nodes", "mirror.example.com/ecr/karpenter/controller:1.5.0", 1))).wantExit(0)

	p := h.upgrade("1.34", "--dry-run", "-o", "json").wantExit(3).decodeRun().Plan

	require.Len(t, p.Blockers(), 1)
	karpenter := h.finding(p.Blockers(), check, "Deployment default/nodes")
	require.Equal(t, "it runs karpenter 1.5.0; on 1.33: supported; on 1.34: needs at least 1.6", karpenter.Message)
	require.Contains(t, karpenter.Fix, "release default/nodes under releases")
	require.Contains(t, h.finding(p.Findings, check, "release default/nodes").Message, "excludes 1.34")
	require.Contains(t, h.finding(p.Findings, check, "autoscaler").Fix, "waitFor")
	require.Contains(t, fmt.Sprint(p.NotChecked), "whether cert-manager 9.0.0 supports 1.33, 1.34")
	require.NotContains(t, fmt.Sprint(p.NotChecked), "metrics-server")
}
