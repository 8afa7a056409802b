package preflight

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	cgroupV1Argument = `grubby --update-kernel=ALL --args="systemd.unified_cgroup_hierarchy=0"`
	cgroupV1Script   = cgroupV1Argument + "\nreboot"
)

func bootOf(osImage, userData string, custom bool) nodeBoot {
	old := &node{Node: plan.Node{OSImage: osImage}, containerRuntime: "containerd://1.7.27"}
	return nodeBoot{
		object: "node group web", nodes: []*node{old}, userData: userData, customImage: custom, userDataFix: "there",
	}
}

func TestCgroupV1BlocksOnlyWhereItIsCertain(t *testing.T) {
	const al2023 = "Amazon Linux 2023.12.20261021"
	const removal = `grubby --update-kernel=ALL --remove-args="systemd.unified_cgroup_hierarchy=0"; reboot`
	for name, test := range map[string]struct {
		boot nodeBoot
		want expected
	}{
		"AL2023":                 {bootOf(al2023, "dnf update -y && reboot", false), passes},
		"AL2 that moves to 2023": {bootOf("Amazon Linux 2", "", false), passes},
		"switched to v1":         {bootOf(al2023, cgroupV1Script, false), blocks("does not start from 1.35")},
		"with no reboot":         {bootOf(al2023, cgroupV1Argument, false), warns("cgroup v1")},
		"on a custom image":      {bootOf(al2023, cgroupV1Script, true), warns("cgroup v1")},
		"switched back":          {bootOf(al2023, removal, false), passes},
		"allowed in YAML":        {bootOf(al2023, cgroupV1Script+"\n  failCgroupV1: false", false), passes},
		"allowed in JSON":        {bootOf(al2023, cgroupV1Script+"\n"+`{"failCgroupV1":false}`, false), passes},
		"custom AL2":             {bootOf("Amazon Linux 2", "", true), warns("custom image of Amazon Linux 2,")},
		"custom Ubuntu":          {bootOf("Ubuntu 20.04.6 LTS", "", true), warns("Ubuntu 20.04")},
		"custom RHEL":            {bootOf("Red Hat Enterprise Linux 8.10 (Ootpa)", "", true), warns("Red Hat")},
		"custom Bottlerocket":    {bootOf("Bottlerocket OS 1.51.0 (aws-k8s-1.34)", "", true), passes},
		"custom Windows":         {bootOf("Windows Server 2022 Datacenter", "", true), passes},
	} {
		t.Run(name, func(t *testing.T) { requireFindings(t, checkCgroupVersion(test.boot), test.want) })
	}
	for _, os := range []string{al2023, "Ubuntu 24.04.1 LTS", "Red Hat Enterprise Linux 9.7 (Plow)"} {
		findings := checkCgroupVersion(bootOf(os, "", true))
		require.Len(t, findings, 1, os)
		require.Equal(t, api.SeverityOutOfScope, findings[0].Severity, os)
	}
}

func TestRemovedKubeletFlagBlocks(t *testing.T) {
	requireFindings(t, checkKubeletFlags(bootOf("", "flags: [--pod-infra-container-image=pause:3.9]", false)),
		blocks("--pod-infra-container-image"))
	requireFindings(t, checkKubeletFlags(bootOf("", "sed -i 's/--pod-infra-container-image=[^ ]*//' env", false)))
}

func TestOldContainerdWarnsOnlyOnACustomImage(t *testing.T) {
	boot := bootOf("", "", true)
	requireFindings(t, checkContainerd(boot), warns("containerd 1.x"))
	requireFindings(t, checkContainerd(bootOf("", "", false)))
	boot.nodes[0].containerRuntime = "containerd://2.1.4"
	requireFindings(t, checkContainerd(boot))
}

// findingsOf runs some checks, and returns each finding's severity by its object.
func findingsOf(t *testing.T, f *fakeCluster, scope plan.PreflightScope, some ...check) map[string]api.Severity {
	t.Helper()
	findings, err := newClusterState(t.Context(), Request{Cluster: f.connect(), Scope: scope}).
		runChecks(t.Context(), some)
	require.NoError(t, err)
	severities := map[string]api.Severity{}
	for _, finding := range findings {
		require.NotContains(t, finding.Message+finding.Fix, "hunter2")
		severities[finding.Object] = finding.Severity
	}
	return severities
}

func TestKarpenterClassIsCheckedIfItsNodesWillGetTheKubelet(t *testing.T) {
	f := newFakeCluster(t)
	f.hasKarpenter = true
	const script = `"TOKEN=hunter2\ngrubby --args=systemd.unified_cgroup_hierarchy=0\nreboot"`
	commented := strings.Replace(script, "grubby", "# grubby", 1)
	for name, spec := range map[string]string{
		"empty":     `amiSelectorTerms: [{alias: al2023@latest}], userData: ` + script,
		"proven":    `amiSelectorTerms: [{alias: al2023@latest}], userData: ` + script,
		"pinned":    `amiSelectorTerms: [{id: ami-1}], userData: ` + script,
		"commented": `amiSelectorTerms: [{alias: al2023@latest}], userData: ` + commented,
	} {
		f.add("nodepools", `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: `+name+`},
			spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, name: `+name+`}}}}}`)
		f.add("ec2nodeclasses",
			`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: `+name+`}, spec: {`+spec+`}}`)
	}
	f.add("nodes", `{metadata: {name: k1, labels: {karpenter.sh/nodepool: proven}},
		status: {nodeInfo: {kubeletVersion: v1.35.1}}}`)

	require.Equal(t, map[string]api.Severity{"EC2NodeClass empty": api.SeverityBlocker},
		findingsOf(t, f, plan.PreflightScope{From: 34, To: 35, NonDriftingPools: []string{"pinned"}}, cgroupV1Check))
	for _, scope := range []plan.PreflightScope{{From: 33, To: 34}, {From: 36, To: 35, Groups: []string{"web"}}} {
		require.Empty(t, findingsOf(t, f, scope, cgroupV1Check))
	}
}

func clusterWithGitRepos(t *testing.T) *fakeCluster {
	const spec = `{volumes: [{name: src, gitRepo: {repository: "https://me:hunter2@example.com/a.git"}}]}`
	f := newFakeCluster(t)
	f.add("nodes", `{metadata: {name: n1, labels: {eks.amazonaws.com/nodegroup: web}},
		status: {nodeInfo: {kubeletVersion: v1.35.1}}}`)
	f.add("deployments", `{metadata: {namespace: shop, name: web}, spec: {template: {spec: `+spec+`}}}`)
	f.add("deployments", `{metadata: {namespace: shop, name: idle}, spec: {replicas: 0, template: {spec: `+spec+`}}}`)
	f.add("daemonsets", `{metadata: {namespace: shop, name: agent}, spec: {template: {spec: `+spec+`}}}`)
	f.add("statefulsets", `{metadata: {namespace: shop, name: fixed}}`)
	f.add("cronjobs",
		`{metadata: {namespace: shop, name: nightly}, spec: {jobTemplate: {spec: {template: {spec: `+spec+`}}}}}`)
	for kind, name := range map[string]string{"StatefulSet": "fixed", "Cluster": "db"} {
		f.add("pods", `{metadata: {namespace: shop, name: `+name+`-0,
			ownerReferences: [{kind: `+kind+`, name: `+name+`, controller: true}]}, spec: `+spec+`}`)
	}
	return f
}

func TestGitRepoVolumeIsFoundInTemplatesAndPods(t *testing.T) {
	f := clusterWithGitRepos(t)
	want := map[string]api.Severity{
		"Deployment shop/web": api.SeverityBlocker, "Deployment shop/idle": api.SeverityWarning,
		"DaemonSet shop/agent": api.SeverityBlocker, "CronJob shop/nightly": api.SeverityBlocker,
		"Cluster shop/db": api.SeverityBlocker,
	}
	require.Equal(t, want, findingsOf(t, f, plan.PreflightScope{From: 34, To: 37}, gitRepoVolumeCheck))
	require.Equal(t, want,
		findingsOf(t, f, plan.PreflightScope{From: 36, To: 36, Groups: []string{"web"}}, gitRepoVolumeCheck),
		"the nodes lag the control plane")
	require.Empty(t, findingsOf(t, f, plan.PreflightScope{From: 36, To: 37, Groups: []string{"b"}}, gitRepoVolumeCheck))
	require.Empty(t, findingsOf(t, f, plan.PreflightScope{From: 34, To: 35}, gitRepoVolumeCheck))
	require.Equal(t, api.SeverityWarning,
		findingsOf(t, f, plan.PreflightScope{From: 32, To: 35}, gitRepoVolumeCheck)["Deployment shop/web"])
}

func TestRoleThatPredatesACheckIsNotBlockedByIt(t *testing.T) {
	f := clusterWithGitRepos(t)
	f.denied = []string{"list cronjobs", "list services"}
	scope := plan.PreflightScope{From: 35, To: 36}
	findings := findingsOf(t, f, scope, gitRepoVolumeCheck)
	require.Equal(t, api.SeverityOutOfScope, findings[wholeCluster])
	require.Equal(t, api.SeverityBlocker, findings["Deployment shop/web"])
	require.Equal(t, map[string]api.Severity{wholeCluster: api.SeverityOutOfScope},
		findingsOf(t, f, scope, podAddressFormatCheck, networkAddressFormatCheck))
}

func TestAddressesThatStrictValidationRejects(t *testing.T) {
	f := newFakeCluster(t)
	for name, spec := range map[string]string{
		"zeros":  `hostAliases: [{ip: "010.0.0.5"}]`,
		"mapped": `dnsConfig: {nameservers: ["::ffff:10.0.0.2"]}`,
		"good":   `hostAliases: [{ip: "10.0.0.5"}, {ip: "FE80:0:0:0:0:0:0:0abc"}]`,
	} {
		f.add("deployments", `{metadata: {namespace: shop, name: `+name+`}, spec: {template: {spec: {`+spec+`}}}}`)
	}
	f.add("services", `{metadata: {namespace: shop, name: office}, spec: {loadBalancerSourceRanges: [192.0.2.7/24]}}`)
	f.add("services", `{metadata: {namespace: shop, name: good},
		spec: {clusterIP: None, externalIPs: [192.0.2.1], loadBalancerSourceRanges: [" 0.0.0.0/0", 192.0.2.7/32]}}`)
	f.add("networkpolicies", `{metadata: {namespace: shop, name: out},
		spec: {egress: [{to: [{podSelector: {}}, {ipBlock: {cidr: 10.0.0.0/8, except: [10.1.1.1/16]}}]}]}}`)

	require.Equal(t, map[string]api.Severity{
		"Deployment shop/zeros": api.SeverityBlocker, "Deployment shop/mapped": api.SeverityBlocker,
		"Service shop/office": api.SeverityWarning, "NetworkPolicy shop/out": api.SeverityWarning,
	}, findingsOf(t, f, plan.PreflightScope{From: 35, To: 36}, podAddressFormatCheck, networkAddressFormatCheck))
}

func TestIPVSModeIsReadAsKubeProxyReadsIt(t *testing.T) {
	require.True(t, selectsIPVS("kind: KubeProxyConfiguration\nmode: \"ipvs\"\n"))
	require.True(t, selectsIPVS(`{"mode":"ipvs"}`))
	require.False(t, selectsIPVS("ipvs: {scheduler: rr}\nmode: iptables\n# mode: ipvs"))
	for command, want := range map[string]bool{
		"kube-proxy --proxy-mode=ipvs":                    true,
		"kube-proxy --proxy-mode ipvs --v=2":              true,
		"kube-proxy --proxy-mode=ipvs --config=/a/config": false,
		"kube-proxy --ipvs-scheduler=rr":                  false,
	} {
		require.Equal(t, want, hasIPVSFlag(corev1.Container{Command: strings.Fields(command)}), command)
	}
}

func TestPlanRoleListsEveryKindThatLosesAnAPI(t *testing.T) {
	data, err := os.ReadFile("../../deploy/rbac/plan.yaml")
	require.NoError(t, err)
	var role rbacv1.ClusterRole
	require.NoError(t, yaml.Unmarshal(data, &role))
	for _, scope := range []plan.PreflightScope{{From: 31, To: 37}, {From: 37, To: 31}} {
		lost := apisWhere(func(a apiLifecycle) bool { return a.stored && a.isLostIn(scope) })
		require.NotEmpty(t, lost)
		for _, a := range lost {
			resource, _ := meta.UnsafeGuessKindToResource(a.GroupVersionKind)
			require.True(t, slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
				return slices.Contains(rule.APIGroups, a.Group) && slices.Contains(rule.Resources, resource.Resource)
			}), resource)
		}
	}
}
