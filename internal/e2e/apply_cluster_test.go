package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// withoutCluster runs the test in parallel, with a worker.
func withoutCluster(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	w := newWorld(t)
	w.startWorker()
	return w
}

func (w *world) requireBefore(first, second string) {
	w.t.Helper()
	writes := w.writes()
	i, j := slices.Index(writes, first), slices.Index(writes, second)
	require.True(w.t, i >= 0 && i < j, "%s must go before %s in %v", first, second, writes)
}

func TestEveryExampleConvergesAndImports(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(sandbox.root, "examples/*.yaml"))
	require.NoError(t, err)
	files = slices.DeleteFunc(files, func(file string) bool { return filepath.Base(file) == "fleet.yaml" })
	for _, file := range append(files, filepath.Join(sandbox.root, "examples/shop/cluster.yaml")) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			w := withoutCluster(t)
			if strings.Contains(file, "shop") {
				w.aws("secretsmanager", "create-secret", "--name", "shop/database", "--secret-string",
					`{"password":"example"}`)
			}
			apply := func(args ...string) report {
				return w.eksflow(append([]string{"apply", "-f", file, "--name", w.name, "-o", "json"}, args...)...).
					exits(0).report()
			}
			require.Equal(t, api.Done, apply("--plan-hash", apply("--dry-run").PlanHash).Outcome)
			eventually(t, "every pod to run", func() bool {
				return !strings.Contains(w.kubectl("get", "pods", "-A"), "Pending")
			})

			w.writesNothing(func() {
				require.Equal(t, api.Unchanged, apply("--yes", "--prune").Outcome)
				imported := w.file("imported.yaml", w.eksflow("import", w.name).exits(0).stdout.String())
				require.Empty(t,
					w.eksflow("apply", "-f", imported, "--dry-run", "-o", "json").exits(0).report().Plan.Actions)
			})

			switch filepath.Base(file) {
			case "fargate.yaml":
				require.Equal(t, 1, w.mostAtOnce(), "profiles are created one at a time")
				require.Len(t, w.calls("CreateFargateProfile"), 3)
			case "cluster.yaml":
				w.requireBefore("CreateAddon vpc-cni", "CreateNodegroup web")
				w.requireBefore("CreateNodegroup web", "CreateAddon coredns")
				require.Equal(t, types.CapacityTypesSpot, w.nodeGroup("web").CapacityType)
				require.Equal(t, "3", w.get("shop", "deployment/web", "{.status.readyReplicas}"))
				w.helm("list", "-n", "shop").exits(0).says("web-1.0.0", "deployed")
			}
		})
	}
}

func TestImportOfAClusterMadeElsewhereChangesNothing(t *testing.T) {
	w := withCluster(t, scenario.Cluster{
		Version: "1.33",
		NodeGroups: []scenario.NodeGroup{
			{Name: "old", Version: "1.32", Size: 1, AMIType: "AL2_x86_64"},
			{Name: "custom", Size: 1, AMIType: "CUSTOM", LaunchTemplate: true},
		},
		Addons: []scenario.Addon{
			{Name: "kube-proxy", Version: "v1.32.0-eksbuild.2"},
			{Name: "vpc-cni", ConfigurationValues: "env:\n  A: \"yes\"\n"},
		},
	})
	imported := w.eksflow("import", w.name).exits(0).
		says("name: custom", "v1.32.0-eksbuild.2", `version: "1.32"`).stdout.String()
	require.Empty(t,
		w.eksflow("apply", "-f", w.file("imported.yaml", imported), "--dry-run", "-o", "json").exits(0).
			report().Plan.Actions)
	require.Empty(t, w.writes())
}

func TestSettingsChangeInPlaceOneKindAtATime(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.33"})
	created := w.cluster().CreatedAt
	w.apply("roleArn: ROLE/other\nlogging: {clusterLogging: [{types: [api], enabled: true}]}").exits(3).
		says("roleArn: EKS cannot change it")
	w.apply("version: 1.32").exits(2).says("downgrade")
	require.Empty(t, w.writes())

	w.fault(scenario.Fault{Kind: scenario.LoseReply, Operation: "UpdateClusterConfig", Times: 1})
	group := w.aws("ec2", "create-security-group", "--group-name", w.name, "--description", "test", "--query",
		"GroupId", "--output", "text")
	file := `version: 1.34
logging: {clusterLogging: [{types: [api, audit], enabled: true}, {types: [scheduler], enabled: false}]}
resourcesVpcConfig: {securityGroupIds: [` + group + `], endpointPrivateAccess: true}
upgradePolicy: {supportType: EXTENDED}
tags: {team: shop}`
	w.apply(file).exits(0).says("logging.api: false -> true",
		"resourcesVpcConfig.endpointPrivateAccess: false -> true", "[one-way]")

	require.Equal(t,
		[]string{
			"UpdateClusterConfig", "UpdateClusterConfig", "UpdateClusterConfig", "UpdateClusterVersion", "TagResource",
		}, w.writes())
	require.Equal(t, 1, w.mostAtOnce())
	cluster := w.cluster()
	require.Equal(t, created, cluster.CreatedAt)
	require.ElementsMatch(t, []string{group}, cluster.ResourcesVpcConfig.SecurityGroupIds)
	require.Equal(t, "shop", cluster.Tags["team"])
	w.writesNothing(func() { w.apply(file).exits(0).says("Nothing to do") })

	noOp := w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateClusterConfig", Status: 400, Code: "InvalidParameterException",
		Message: "Cluster is already at the desired configuration",
	})
	w.apply("resourcesVpcConfig: {endpointPrivateAccess: false}").exits(0)
	require.Equal(t, 1, noOp.hits(), "EKS's word counts over a description that lags")
}

func TestWorkloadsTiedToTheVersionWaitForTheControlPlane(t *testing.T) {
	cluster := small("1.33")
	cluster.Behavior.StatusLag = lasting(2 * time.Second)
	w := withCluster(t, cluster)
	file := func(version string) string {
		return strings.ReplaceAll(`version: VERSION
addons: [{name: kube-proxy}]
manifests:
  - {name: autoscaler, objects: [`+deployment("autoscaler", "autoscaler:VERSION", 1)+`]}
  - {name: early, beforeUpgrade: true, objects: [`+configMap("early", "VERSION")+`]}
releases: [{name: web, namespace: default, chart: `+webChart()+`, values: {image: "web:VERSION"}}]`, "VERSION", version)
	}
	images := func() string { return w.get("default", "deployments", "{.items[*]..image}") }
	w.apply(file("1.33")).exits(0)

	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateClusterVersion", Times: 1, Code: "SubnetNotFound",
		Message: "gone",
	})
	w.apply(file("1.34")).exits(1).says("SubnetNotFound")
	require.Equal(t, "autoscaler:1.33 web:1.33", images())
	require.Equal(t, "1.34", w.get("default", "configmap/early", "{.data.key}"))

	began := time.Now()
	w.apply(file("1.34")).exits(0)
	successful := w.awaitEvent("UpdateClusterVersion", journal.Successful).Time
	for _, request := range w.kubeRequests() {
		require.False(t, request.Write && request.Time.After(began) && request.Time.Before(successful),
			"%s came before the update was Successful", request.Path)
	}
	require.Equal(t, "autoscaler:1.34 web:1.34", images())
	w.requireOn("1.34")
}

func TestNewRoleAndLostRepliesAreRiddenOut(t *testing.T) {
	w := withoutCluster(t)
	w.apply("version: 1.34").exits(2).says("roleArn: is missing", "subnetIds: is missing")
	w.apply(creatable+"addons: [{name: coredns}]").exits(3).says("add-on coredns", "nowhere to run")
	require.Empty(t, w.writes())

	require.NoError(t, sandbox.control.SetBehavior(w.ctx, w.name, scenario.Behavior{ReplayTokens: new(false)}))
	unknown := w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateCluster", Times: 3, Status: 400, Code: "InvalidParameterException",
		Message: "Role with arn: " + roles + "cluster, does not exist",
	})
	creates := []string{
		"CreateCluster", "CreateAccessEntry",
		"CreatePodIdentityAssociation", "CreateNodegroup", "CreateFargateProfile", "CreateAddon",
	}
	var lost []fault
	for _, operation := range creates {
		lost = append(lost, w.fault(scenario.Fault{Kind: scenario.LoseReply, Operation: operation, Times: 1}))
	}
	w.apply(creatable + `accessEntries: [{principalArn: ROLE/dev}]
podIdentities: [{namespace: a, serviceAccount: b, roleArn: ROLE/pod}]
nodeGroups: [{name: web, nodeRole: ROLE/node}]
fargateProfiles: [{name: jobs, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: jobs}]}]
addons: [{name: coredns}]`).exits(0)

	require.Equal(t, 3, unknown.hits())
	for i, operation := range creates {
		require.Equal(t, 1, lost[i].hits(), operation)
		require.Len(t, slices.DeleteFunc(w.calls(operation), func(c journal.Call) bool {
			return c.Status == 400
		}), 1, operation)
	}
	w.requireOn("1.34")
}

func TestNewClusterThatIsSlowToLetUsIn(t *testing.T) {
	t.Parallel()
	const file = creatable + `accessConfig: {authenticationMode: CONFIG_MAP}
awsAuth: {mapRoles: [{rolearn: ROLE/team/workers, username: "system:node:{{EC2PrivateDNSName}}", groups: ["system:bootstrappers", "system:nodes"]}]}`

	t.Run("is waited for", func(t *testing.T) {
		w := withoutCluster(t)
		faults := []fault{
			w.fault(scenario.Fault{Kind: scenario.KubeHangDial, Cluster: w.name}),
			w.fault(scenario.Fault{Kind: scenario.KubeHangTLS, Cluster: w.name}),
			w.fault(scenario.Fault{Kind: scenario.KubeError, Cluster: w.name, Status: 401}),
		}
		run := w.apply(file)
		for i, symptom := range []string{"i/o timeout", "TLS handshake timeout", "does not know"} {
			run.says(symptom)
			if i == 0 {
				require.NoError(t, sandbox.control.AddSelfManagedNodes(w.ctx, w.name, roles+"workers", 2))
			}
			faults[i].remove()
		}
		run.exits(0)
		require.Contains(t, w.get("kube-system", "configmap/aws-auth", "{.data.mapRoles}"), roles+"workers")
		eventually(t, "the nodes to join", func() bool {
			return strings.Count(w.kubectl("get", "nodes"), " Ready") == 2
		})
	})

	t.Run("is never a success if it never does", func(t *testing.T) {
		w := withoutCluster(t)
		w.fault(scenario.Fault{Kind: scenario.KubeError, Cluster: w.name, Status: 401})
		w.apply(file, "--timeout", "read=3s").exits(1).says("does not know "+w.user.ARN, "aws eks create-access-entry")
		require.Equal(t, types.ClusterStatusActive, w.cluster().Status, "a failure deletes nothing")
	})
}

func TestBadFileChangesNothing(t *testing.T) {
	w := withoutCluster(t)
	w.apply("versionn: 1.34\nmanifests: [{name: a, path: missing.yaml, dependsOn: [a]}]").exits(2).
		says("cluster.yaml:5: versionn: unknown field", "cluster.yaml:6: manifests[0].path", "forms a cycle")
	w.temporal("execute", "ApplyCluster", w.name,
		`{"autoApprove":true,"spec":{"name":"`+w.name+
			`","region":"us-west-2","nodegroups":[],"manifests":[{"name":"a","path":"a.yaml"}]}}`).
		exits(1).says("BadInput", "spec.nodegroups: unknown field", "only the eksflow command can send")
	require.Empty(t, w.calls())

	example, err := os.ReadFile(filepath.Join(sandbox.root, "examples/minimal.yaml"))
	require.NoError(t, err)
	w.with(map[string]string{"TEMPORAL_ADDRESS": "127.0.0.1:9"}).
		eksflow("validate", "-f", w.file("ok.yaml", string(example))).exits(0).says("is valid")
	w.eksflow("schema").exits(0).says(`"nodeGroups"`, `"ON_DEMAND"`)
}
