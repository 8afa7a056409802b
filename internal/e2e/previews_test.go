package e2e_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func (h *harness) timerID() string {
	return api.TimerID(api.ClusterRef{Name: h.name, Region: region, Account: h.account})
}

// expiry asks the timer itself, which answers even once it has closed.
func (h *harness) expiry() (expiry api.Expiry) {
	h.t.Helper()
	answer, err := sandbox.temporal.QueryWorkflow(h.ctx, h.timerID(), "", api.StatusQuery)
	require.NoError(h.t, err)
	require.NoError(h.t, answer.Get(&expiry))
	return expiry
}

func (h *harness) waitForExpiry(state api.ExpiryState) {
	h.t.Helper()
	eventually(h.t, "the timer to be "+string(state), func() bool { return h.expiry().State == state })
}

func (h *harness) expireNow(state api.ExpiryState) {
	h.t.Helper()
	h.eksflow("ttl", h.name, "--set", "1s").wantExit(0)
	h.waitForExpiry(state)
}

// previewTagsOfVPCs returns the preview's ID on each VPC that eksflow made for the cluster.
func (h *harness) previewTagsOfVPCs() (ids []string) {
	h.t.Helper()
	out, err := ec2.NewFromConfig(h.awsConfig()).DescribeVpcs(h.ctx, &ec2.DescribeVpcsInput{
		Filters: []ec2types.Filter{{
			Name:   new("tag:eksflow.io/cluster"),
			Values: []string{fmt.Sprintf("arn:aws:eks:%s:%s:cluster/%s", region, h.account, h.name)},
		}},
	})
	require.NoError(h.t, err)
	for _, vpc := range out.Vpcs {
		ids = append(ids, "")
		for _, tag := range vpc.Tags {
			if awssdk.ToString(tag.Key) == api.PreviewTag {
				ids[len(ids)-1] = awssdk.ToString(tag.Value)
			}
		}
	}
	return ids
}

func TestCreatedPreviewIsUsableAndExpires(t *testing.T) {
	t.Parallel()
	h := newEmptyAccount(t, scenario.Behavior{})
	receiver := newNotifyReceiver(t)
	h.env["EKSFLOW_NOTIFY_SIGNING_KEY"] = signingKey
	startWorker := func() { h.startWorker("--notify-url", "signed+"+receiver.url) }
	startWorker()
	// The person is not the worker.
	user := must(sandbox.control.AddUserIn(h.ctx, h.account, h.name+"-person"))(h)
	person := h.withEnv(map[string]string{
		"AWS_ACCESS_KEY_ID": user.AccessKeyID, "AWS_SECRET_ACCESS_KEY": user.SecretAccessKey,
	})
	create := func(args ...string) *process {
		return person.start("eksflow",
			append([]string{"create", h.name, "--ttl", "2h", "--nodes", "1", "--nat", "none"}, args...)...)
	}
	file := h.writeFile("printed.yaml", create("--print").wantExit(0).stdout.String())
	hash := person.start("eksflow", "apply", "-f", file, "--dry-run", "-o", "json").wantExit(0).decodeRun().PlanHash
	create("--plan-hash", hash).wantExit(0).wantOutput("Set a ttl", "Volumes are kept", "aws eks update-kubeconfig")
	person.start("aws", "eks", "update-kubeconfig", "--name", h.name).wantExit(0)
	person.start("kubectl", "get", "nodes").wantExit(0).wantOutput("Ready")
	first := h.expiry()
	require.Equal(t, []string{first.Preview}, h.previewTagsOfVPCs())

	h.start("temporal", "workflow", "update", "execute", "--workflow-id", h.timerID(), "--name", "extend",
		"--input", `{"add":"1h"}`).wantExit(0)
	h.requireNoWrites(func() {
		create("--yes").wantExit(0).wantOutput("Nothing to do")
		create("--yes", "--nodes", "2").wantExit(3).wantOutput("create-only")
	})
	extended := first.At.Add(time.Hour)
	require.Equal(t, extended, h.eksflow("status", h.name, "-o", "json").wantExit(0).decodeRun().Expiry.At)
	h.eksflow("clusters", "--tag", api.PreviewTag+"="+first.Preview).wantExit(0).
		wantOutput("EXPIRES", extended.Format("2006-01-02 15:04"))

	h.worker.stop(syscall.SIGKILL)
	startWorker()
	h.aws("eks", "update-cluster-config", "--name", h.name, "--deletion-protection")
	eventually(t, "deletion protection", func() bool { return awssdk.ToBool(h.cluster().DeletionProtection) })
	h.expireNow(api.ExpiryOverdue)
	h.eksflow("status", h.name).wantExit(0).wantOutput("OVERDUE", "deletion protection is on")

	h.aws("eks", "update-cluster-config", "--name", h.name, "--no-deletion-protection")
	eventually(t, "no deletion protection", func() bool { return !awssdk.ToBool(h.cluster().DeletionProtection) })
	h.expireNow(api.ExpiryEnded)
	require.False(t, h.clusterExists())
	require.Empty(t, h.previewTagsOfVPCs())
	var events []string
	for _, m := range receiver.waitForSigned(6) {
		if m.Data.WorkflowID == h.timerID() {
			events = append(events, m.Type)
		}
	}
	require.Equal(t, []string{"ttl.expiring", "run.failed", "ttl.expiring", "run.done"}, events)
}

func TestTTLCoversAFailedCreateAndSparesLaterClusters(t *testing.T) {
	h := setupWorker(t)
	h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateCluster", Status: 400, Code: "ResourceLimitExceededException",
	})
	failToCreate := func(args ...string) {
		h.eksflow(append([]string{"create", h.name, "--nat", "none", "--yes"}, args...)...).wantExit(1)
	}
	// startElsewhere stands in for a timer on another Temporal server, which no run here can end.
	startElsewhere := func(preview string) {
		h.temporal("execute", api.ExpireClusterType, h.timerID(), fmt.Sprintf(
			`{"cluster":{"name":%q,"region":%q,"account":%q},"preview":%q,"at":"2020-01-01T00:00:00Z"}`,
			h.name, region, h.account, preview)).wantExit(0)
	}

	// A cluster with no ttl takes the network over.
	failToCreate("--ttl", "1h")
	first := h.expiry().Preview
	failToCreate()
	h.eksflow("ttl", h.name).wantExit(2)
	h.requireNoWrites(func() { startElsewhere(first) })
	require.Equal(t, []string{"none"}, h.previewTagsOfVPCs())

	// A new preview takes it over, and its ttl deletes it.
	failToCreate("--ttl", "1h")
	second := h.expiry().Preview
	h.expireNow(api.ExpiryEnded)
	require.Empty(t, h.previewTagsOfVPCs())
	require.Contains(t, h.eksflow("teardown", h.name, "--dry-run").wantExit(0).output(), "No changes")

	// Another tool creates a cluster of that name.
	h.addCluster(scenario.Cluster{Version: "1.34"})
	h.requireNoWrites(func() {
		startElsewhere(second)
		h.eksflow("create", h.name, "--yes").wantExit(3).wantOutput("which this command did not create")
		h.apply("ttl: 1h\n", "--waive", "ttl:cluster "+h.name).wantExit(3).wantOutput("not created with a ttl")
	})
}

func TestRestartedTeardownOfATimerRemovesThePreview(t *testing.T) {
	h := setupEmptyAccount(t)
	h.eksflow("create", h.name, "--ttl", "2h", "--nodes", "1", "--nat", "none", "--yes").wantExit(0)
	hold := h.addFault(scenario.Fault{Kind: scenario.Hold, Operation: "DeleteNodegroup", Times: 1})
	h.expireNow(api.ExpiryTearingDown)
	hold.waitForHits(1)

	restarted := h.eksflow("restart", h.name, "-o", "json").wantExit(4).decodeRun()
	hold.remove()
	require.Equal(t, h.timerID()+"/teardown", restarted.WorkflowID)
	h.waitForExpiry(api.ExpiryOverdue)
	h.eksflow("restart", h.name, "--yes").wantExit(0)
	require.False(t, h.clusterExists())
	require.Empty(t, h.previewTagsOfVPCs())
	h.requireNoWrites(func() { h.expireNow(api.ExpiryEnded) })
}

func TestVariablesFillANewClusterAndATeardownEndsItsTTL(t *testing.T) {
	h := setupEmptyAccount(t)
	h.writeChart("web", "templates/a.yaml", strings.Replace(configMap("chart", "VPC"), "VPC", "{{ .Values.vpc }}", 1))
	file := `version: "1.34"
ttl: 1d
network: {nat: none}
iam: {roles: [{name: cluster}, {name: web, roleName: web, serviceAccounts: [shop/web]}]}
addons: [{name: vpc-cni, configurationValues: "env: {CLUSTER_NAME: '${cluster:name}'}"}]
manifests: [{name: base, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: facts},
  data: {where: "${cluster:account} ${cluster:region} ${cluster:vpcId}", role: "${role:cluster}"}}]}]
releases: [{name: web, namespace: default, chart: ./web, values: {vpc: "${cluster:vpcId}"}}]
`
	planned := h.apply(file, "--dry-run", "-o", "json").wantExit(0).wantOutput("the new cluster's VPC").decodeRun()
	h.apply(file, "--plan-hash", planned.PlanHash).wantExit(0).wantOutput("matches its file")
	cluster := h.cluster()
	vpc := *cluster.ResourcesVpcConfig.VpcId
	require.Equal(t, h.account+" "+region+" "+vpc, h.getField("default", "configmap/facts", "{.data.where}"))
	require.Equal(t, *cluster.RoleArn, h.getField("default", "configmap/facts", "{.data.role}"))
	require.Contains(t, h.getField("default", "configmap/chart", "{.data}"), vpc)
	require.JSONEq(t, `{"env": {"CLUSTER_NAME": "`+h.name+`"}}`, *h.addon("vpc-cni").ConfigurationValues)

	irsa := must(iam.NewFromConfig(h.awsConfig()).GetRole(h.ctx, &iam.GetRoleInput{RoleName: new("web")}))(h).Role
	require.Contains(t, irsa.Tags, iamtypes.Tag{Key: new(api.PreviewTag), Value: new(h.expiry().Preview)})

	h.eksflow("ttl", h.name, "--remove").wantExit(0)
	h.apply(file).wantExit(3).wantOutput("its ttl was removed")
	h.apply(file, "--waive", "ttl:cluster "+h.name).wantExit(0)
	require.Equal(t, h.expiry().Preview, h.cluster().Tags[api.PreviewTag])
	h.teardown().wantExit(0).wantOutput("End the cluster's ttl")
	h.eksflow("ttl", h.name).wantExit(2).wantOutput("no cluster named")
}
