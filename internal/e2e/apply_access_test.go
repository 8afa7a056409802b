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

func (w *world) mapRoles() string {
	return w.get("kube-system", "configmap/aws-auth", "{.data.mapRoles}")
}

func (w *world) setMapRoles(text string) {
	w.kubectl("patch", "-n", "kube-system", "configmap/aws-auth", "-p", `{"data":{"mapRoles":`+strconv.Quote(text)+`}}`)
}

func TestAwsAuthIsMergedWithOtherWriters(t *testing.T) {
	w := withCluster(t, plain())
	const file = "awsAuth: {mapRoles: [{rolearn: ROLE/ours, username: ours, groups: [dev]}]}"
	write := w.fault(scenario.Fault{Kind: scenario.KubeHold, Operation: "PUT", Resource: "configmaps/aws-auth"})
	run := w.apply(file)
	write.awaitHits(1)
	theirs := w.mapRoles() + "# added by hand\n- rolearn: " + roles + "theirs\n  username: theirs\n"
	w.setMapRoles(theirs)
	write.remove()

	run.exits(0)
	for _, kept := range []string{roles + "ours", roles + "theirs", "# added by hand", "system:nodes"} {
		require.Contains(t, w.mapRoles(), kept)
	}

	w.apply("", "--prune").exits(0)
	require.NotContains(t, w.mapRoles(), roles+"ours")
	require.Contains(t, w.mapRoles(), roles+"theirs")

	const broken = "- rolearn: [unclosed\n"
	w.setMapRoles(broken)
	w.writesNothing(func() { w.apply(file).exits(3).says("does not parse") })
	require.Equal(t, broken, w.mapRoles())
}

func TestAccessMovesFromAwsAuthToEntries(t *testing.T) {
	cluster := plain()
	cluster.AuthenticationMode = "CONFIG_MAP"
	w := withCluster(t, cluster)
	w.setMapRoles(w.mapRoles() + "- {rolearn: '" + roles + "alice', username: alice}\n- {rolearn: '" + roles +
		"bob', username: bob}\n")
	w.writesNothing(func() {
		w.apply("accessEntries: [{principalArn: ROLE/alice}]").exits(3).says("has no access entries")
		w.apply("accessConfig: {authenticationMode: API}").exits(3).says(roles+"alice", roles+"bob")
	})

	// EKS makes the creator's entry on the way, and the file's must be laid over it.
	file := `accessConfig: {authenticationMode: API}
accessEntries:
  - {principalArn: ROLE/alice, username: alice}
  - {principalArn: ROLE/bob, kubernetesGroups: [ops]}
  - {principalArn: SELF, kubernetesGroups: [robots], ` + asAdmin + `}
`
	w.apply(file).exits(0)
	require.Equal(t, types.AuthenticationModeApi, w.cluster().AccessConfig.AuthenticationMode)
	own, err := w.eks.DescribeAccessEntry(w.ctx,
		&eks.DescribeAccessEntryInput{ClusterName: &w.name, PrincipalArn: &w.user.ARN})
	require.NoError(t, err)
	require.Equal(t, []string{"robots"}, own.AccessEntry.KubernetesGroups)
	require.Len(t, w.calls("CreateAccessEntry"), 2)

	w.writesNothing(func() {
		w.apply(file).exits(0).says("Nothing to do")
		w.apply(strings.Replace(file, "ClusterAdmin", "View", 1)).exits(3).says("would lock it out")
		w.apply("accessConfig: {authenticationMode: API_AND_CONFIG_MAP}").exits(3).says("cannot take it back")
	})

	w.apply("accessEntries: [{principalArn: ROLE/alice}]", "--prune").exits(0)
	require.Equal(t, []string{"DeleteAccessEntry " + roles + "bob"}, w.writes()[len(w.writes())-1:],
		"only what eksflow made is pruned")
}

// fargateOnly has eksflow's only access in the file.
const fargateOnly = creatable + `accessConfig: {authenticationMode: API, bootstrapClusterCreatorAdminPermissions: false}
fargateProfiles: [{name: system, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: kube-system}]}]
`

const ownEntryAndPatch = `accessEntries: [{principalArn: SELF, ` + asAdmin + `}]
patches:
  - name: dns-owner
    target: {apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns}
    apply: {metadata: {annotations: {owner: shop}}}
    restore: {metadata: {annotations: {owner: null}}}
`

func TestApplyNeverLocksItselfOut(t *testing.T) {
	w := withoutCluster(t)
	require.NoError(t, sandbox.control.SetBehavior(w.ctx, w.name, scenario.Behavior{CoreDNSEC2Annotation: new(true)}))
	w.apply(fargateOnly).exits(3).says("would lock it out")

	// A run that stops before it has let itself in is finished by the next.
	w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateAccessEntry", Times: 1, Status: 403, Code: "AccessDeniedException",
	})
	w.apply(fargateOnly + ownEntryAndPatch).exits(1)
	w.apply(fargateOnly + ownEntryAndPatch).exits(0)
	require.Equal(t, "shop 2",
		w.get("kube-system", "deployment/coredns", "{.metadata.annotations.owner} {.status.readyReplicas}"))

	w.writesNothing(func() {
		w.apply(fargateOnly, "--prune").exits(3).says("pruning its access entry would lock it out")
	})
}
