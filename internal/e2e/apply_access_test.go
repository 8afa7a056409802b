package e2e_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func (h *harness) mapRoles() string {
	return h.getField("kube-system", "configmap/aws-auth", "{.data.mapRoles}")
}

func (h *harness) setMapRoles(text string) {
	h.kubectl("patch", "-n", "kube-system", "configmap/aws-auth", "-p", `{"data":{"mapRoles":`+strconv.Quote(text)+`}}`)
}

func TestAWSAuthIsMergedWithOtherWriters(t *testing.T) {
	h := setupCluster(t, basicCluster())
	const file = "awsAuth: {mapRoles: [{rolearn: ROLE/ours, username: ours, groups: [dev]}]}"
	write := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "PUT", Resource: "configmaps/aws-auth"})
	run := h.apply(file)
	write.waitForHits(1)
	theirs := h.mapRoles() + "# added by hand\n- rolearn: " + rolePrefix + "theirs\n  username: theirs\n"
	h.setMapRoles(theirs)
	write.remove()

	run.wantExit(0)
	for _, kept := range []string{rolePrefix + "ours", rolePrefix + "theirs", "# added by hand", "system:nodes"} {
		require.Contains(t, h.mapRoles(), kept)
	}

	h.apply("", "--prune").wantExit(0)
	require.NotContains(t, h.mapRoles(), rolePrefix+"ours")
	require.Contains(t, h.mapRoles(), rolePrefix+"theirs")

	const broken = "- rolearn: [unclosed\n"
	h.setMapRoles(broken)
	h.requireNoWrites(func() { h.apply(file).wantExit(3).wantOutput("does not parse") })
	require.Equal(t, broken, h.mapRoles())
}

func TestAccessMigratesFromAWSAuthToEntries(t *testing.T) {
	cluster := basicCluster()
	cluster.AuthenticationMode = "CONFIG_MAP"
	h := setupCluster(t, cluster)
	h.setMapRoles(h.mapRoles() + "- {rolearn: '" + rolePrefix + "alice', username: alice}\n- {rolearn: '" + rolePrefix +
		"bob', username: bob}\n")
	h.requireNoWrites(func() {
		h.apply("accessEntries: [{principalArn: ROLE/alice}]").wantExit(3).wantOutput("has no access entries")
		h.apply("accessConfig: {authenticationMode: API}").wantExit(3).wantOutput(rolePrefix+"alice", rolePrefix+"bob")
	})

	// EKS creates the creator's entry during the migration, and the file's entry must update it.
	file := `accessConfig: {authenticationMode: API}
accessEntries:
  - {principalArn: ROLE/alice, username: alice}
  - {principalArn: ROLE/bob, kubernetesGroups: [ops]}
  - {principalArn: SELF, kubernetesGroups: [robots], ` + adminPolicy + `}
`
	h.apply(file).wantExit(0)
	require.Equal(t, types.AuthenticationModeApi, h.cluster().AccessConfig.AuthenticationMode)
	own, err := h.eks.DescribeAccessEntry(h.ctx,
		&eks.DescribeAccessEntryInput{ClusterName: &h.name, PrincipalArn: &h.user.ARN})
	require.NoError(t, err)
	require.Equal(t, []string{"robots"}, own.AccessEntry.KubernetesGroups)
	require.Len(t, h.awsCalls("CreateAccessEntry"), 2)

	h.requireNoWrites(func() {
		h.apply(file).wantExit(0).wantOutput("Nothing to do")
		h.apply(strings.Replace(file, "ClusterAdmin", "View", 1)).wantExit(3).wantOutput("would lock it out")
		h.apply("accessConfig: {authenticationMode: API_AND_CONFIG_MAP}").wantExit(3).wantOutput("cannot take it back")
	})

	h.apply("accessEntries: [{principalArn: ROLE/alice}]", "--prune").wantExit(0)
	require.Equal(t, []string{"DeleteAccessEntry " + rolePrefix + "bob"}, h.awsWrites()[len(h.awsWrites())-1:],
		"only what eksflow made is pruned")
}

// fargateOnly is a cluster file that gives the creator no access, so eksflow's access must come from the file.
const fargateOnly = newClusterFields + `accessConfig: {authenticationMode: API,
  bootstrapClusterCreatorAdminPermissions: false}
fargateProfiles: [{name: system, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: kube-system}]}]
`

const ownEntryAndPatch = `accessEntries: [{principalArn: SELF, ` + adminPolicy + `}]
patches:
  - name: dns-owner
    target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
    apply: {metadata: {annotations: {owner: shop}}}
    restore: {metadata: {annotations: {owner: null}}}
`

func TestApplyNeverLocksItselfOut(t *testing.T) {
	h := setupWorker(t)
	require.NoError(t, sandbox.control.SetBehavior(h.ctx, h.name, scenario.Behavior{CoreDNSEC2Annotation: new(true)}))
	h.apply(fargateOnly).wantExit(3).wantOutput("would lock it out")

	// A run that stops before it has granted itself access is finished by the next run.
	h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateAccessEntry", Times: 1, Status: 403, Code: "AccessDeniedException",
	})
	h.apply(fargateOnly + ownEntryAndPatch).wantExit(1)
	h.apply(fargateOnly + ownEntryAndPatch).wantExit(0)
	require.Equal(t, "shop 2",
		h.getField("kube-system", "deployment/coredns", "{.metadata.annotations.owner} {.status.readyReplicas}"))

	h.requireNoWrites(func() {
		h.apply(fargateOnly, "--prune").wantExit(3).wantOutput("pruning its access entry would lock it out")
	})
}
