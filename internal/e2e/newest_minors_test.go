package e2e_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestUpgradeThroughThePlayedMinorsAndBack(t *testing.T) {
	h := setupCluster(t, smallCluster("1.34"))

	run := h.upgrade("1.37", "--yes", "-o", "json").wantExit(0).decodeRun()
	for _, finding := range run.Plan.Findings {
		require.Equal(t, "self-managed-addon", finding.Check, "no other alarm on a healthy cluster")
	}
	h.requireVersion("1.37")
	require.Contains(t, *h.addon("kube-proxy").AddonVersion, "v1.37.")

	h.rollback("--yes").wantExit(0)
	h.requireVersion("1.36")
	require.Contains(t, *h.addon("kube-proxy").AddonVersion, "v1.36.")
}

func TestPreflightFindsWhatTheNewestMinorsBreak(t *testing.T) {
	const secret = "token-in-user-data"
	const userData = "#!/bin/bash\nTOKEN=" + secret + "\ngrubby --args=systemd.unified_cgroup_hierarchy=0\nreboot\n"
	t.Parallel()
	h := newHarness(t)
	h.addCluster(scenario.Cluster{
		Version:           "1.34",
		NodeGroups:        []scenario.NodeGroup{{Name: "old", Size: 1, Zones: []string{"a"}, UserData: userData}},
		AutoScalingGroups: []scenario.AutoScalingGroup{{Name: h.name + "-own", Size: 1, Zones: []string{"b"}}},
		Addons:            []scenario.Addon{{Name: "kube-proxy", ConfigurationValues: `{"mode":"ipvs"}`}},
		Behavior:          scenario.Behavior{FreeAddresses: new(6)},
		Manifests: `
apiVersion: batch/v1
kind: CronJob
metadata: {name: docs}
spec:
  schedule: "@yearly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: build, image: build}],
    volumes: [{name: source, gitRepo: {repository: "https://git.test/docs"}}]}}}}`,
	})
	h.startWorker()

	dry := h.upgrade("1.36", "--dry-run", "--roll-self-managed", "-o", "json").wantExit(3).decodeRun()
	require.ElementsMatch(t, []string{"cgroup-v1:node group old", "git-repo-volume:CronJob default/docs"},
		waiversOf(dry.Plan.Blockers()))
	require.Contains(t, h.finding(dry.Plan.Findings, "kube-proxy-ipvs", "kube-proxy").Fix, "configuration values")
	require.Contains(t, h.finding(dry.Plan.Findings, "surge-addresses", h.nodeGroup("old").Subnets[0]).Message,
		"the new nodes of node group old")
	require.Contains(t, fmt.Sprint(dry.Plan.Findings), "the new nodes of Auto Scaling group")
	require.Contains(t, fmt.Sprint(dry.Plan.NotChecked), "SELinux")
	require.False(t, containsSecret(h.history(dry), secret))

	// The launch template version that the group moves to is the one that counts.
	must(ec2.NewFromConfig(otherUserConfig()).CreateLaunchTemplateVersion(h.ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId:   h.nodeGroup("old").LaunchTemplate.Id,
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{EbsOptimized: new(true)},
	}))(h)
	h.upgrade("1.35", "--dry-run", "--launch-template-version", "old=3").wantExit(0)

	// With prefix delegation, no pod can start in six addresses. The mode is now in a ConfigMap, as EKS mounts it.
	h.kubectl("-n", "kube-system", "set", "env", "daemonset/aws-node", "ENABLE_PREFIX_DELEGATION=true")
	h.apply(`addons: [{name: kube-proxy, configurationValues: {mode: iptables}}]`).wantExit(0)
	h.kubectl("-n", "kube-system", "create", "configmap", "kube-proxy-config", "--from-literal", "config=mode: ipvs")
	h.kubectl("-n", "kube-system", "patch", "daemonset", "kube-proxy", "-p",
		`{"spec":{"template":{"spec":{"volumes":[{"name":"config","configMap":{"name":"kube-proxy-config"}}]}}}}`)
	h.upgrade("1.35", "--dry-run").wantExit(3).
		wantOutput("BLOCKER surge-addresses", "at least 17 free addresses", "ConfigMap kube-system/kube-proxy-config")

	// With custom networking, the pods' subnet counts instead.
	h.kubectlApply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: eniconfigs.crd.k8s.amazonaws.com}
spec:
  group: crd.k8s.amazonaws.com
  scope: Cluster
  names: {plural: eniconfigs, kind: ENIConfig}
  versions: [{name: v1alpha1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	h.kubectl("wait", "--for", "condition=Established", "crd/eniconfigs.crd.k8s.amazonaws.com")
	h.kubectlApply(`
{apiVersion: crd.k8s.amazonaws.com/v1alpha1, kind: ENIConfig, metadata: {name: default}, spec: {subnet: subnet-a}}`)
	h.kubectl("-n", "kube-system", "set", "env", "daemonset/aws-node", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG=true")
	dry = h.upgrade("1.35", "--dry-run", "-o", "json").wantExit(3).decodeRun()
	require.NotContains(t, fmt.Sprint(dry.Plan.Findings, dry.Plan.NotChecked), "surge-addresses")
}
