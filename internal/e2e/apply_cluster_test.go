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

func TestEveryExampleConvergesAndImports(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(sandbox.root, "examples/*.yaml"))
	require.NoError(t, err)
	files = slices.DeleteFunc(files, func(file string) bool {
		return filepath.Base(file) == "fleet.yaml" || filepath.Base(file) == "upgrade.yaml"
	})
	for _, file := range append(files, filepath.Join(sandbox.root, "examples/shop/cluster.yaml")) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			h := setupWorker(t)
			if strings.Contains(file, "shop") {
				h.aws("secretsmanager", "create-secret", "--name", "shop/database", "--secret-string",
					`{"password":"example"}`)
			}
			apply := func(args ...string) runJSON {
				return h.eksflow(append([]string{"apply", "-f", file, "--name", h.name, "-o", "json"}, args...)...).
					wantExit(0).decodeRun()
			}
			require.Equal(t, api.OutcomeDone, apply("--plan-hash", apply("--dry-run").PlanHash).Outcome)
			eventually(t, "every pod to run", func() bool {
				return !strings.Contains(h.kubectl("get", "pods", "-A"), "Pending")
			})

			h.requireNoWrites(func() {
				require.Equal(t, api.OutcomeUnchanged, apply("--yes", "--prune").Outcome)
				imported := h.writeFile("imported.yaml", h.eksflow("import", h.name).wantExit(0).stdout.String())
				require.Empty(t,
					h.eksflow("apply", "-f", imported, "--dry-run", "-o", "json").wantExit(0).decodeRun().Plan.Actions)
			})

			switch filepath.Base(file) {
			case "fargate.yaml":
				require.Equal(t, 1, h.maxConcurrentOperations(), "profiles are created one at a time")
				require.Len(t, h.awsCalls("CreateFargateProfile"), 3)
			case "cluster.yaml":
				h.requireWriteOrder("CreateAddon vpc-cni", "CreateNodegroup web")
				h.requireWriteOrder("CreateNodegroup web", "CreateAddon coredns")
				require.Equal(t, types.CapacityTypesSpot, h.nodeGroup("web").CapacityType)
				require.Equal(t, "3", h.getField("shop", "deployment/web", "{.status.readyReplicas}"))
				h.helm("list", "-n", "shop").wantExit(0).wantOutput("web-1.0.0", "deployed")
			}
		})
	}
}

func TestImportOfAClusterMadeElsewhereChangesNothing(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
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
	imported := h.eksflow("import", h.name).wantExit(0).
		wantOutput("name: custom", "v1.32.0-eksbuild.2", `version: "1.32"`).stdout.String()
	require.Empty(t,
		h.eksflow("apply", "-f", h.writeFile("imported.yaml", imported), "--dry-run", "-o", "json").wantExit(0).
			decodeRun().Plan.Actions)
	require.Empty(t, h.awsWrites())
}

func TestSettingsChangeInPlaceOneKindAtATime(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.33"})
	created := h.cluster().CreatedAt
	h.apply("roleArn: ROLE/other\nlogging: {clusterLogging: [{types: [api], enabled: true}]}").wantExit(3).
		wantOutput("roleArn: EKS cannot change it")
	h.apply("version: 1.32").wantExit(2).wantOutput("downgrade")
	require.Empty(t, h.awsWrites())

	h.addFault(scenario.Fault{Kind: scenario.LoseReply, Operation: "UpdateClusterConfig", Times: 1})
	group := h.aws("ec2", "create-security-group", "--group-name", h.name, "--description", "test", "--query",
		"GroupId", "--output", "text")
	file := `version: 1.34
logging: {clusterLogging: [{types: [api, audit], enabled: true}, {types: [scheduler], enabled: false}]}
resourcesVpcConfig: {securityGroupIds: [` + group + `], endpointPrivateAccess: true}
upgradePolicy: {supportType: EXTENDED}
tags: {team: shop}`
	h.apply(file).wantExit(0).wantOutput("logging.api: false -> true",
		"resourcesVpcConfig.endpointPrivateAccess: false -> true", "[one-way]")

	require.Equal(t,
		[]string{
			"UpdateClusterConfig", "UpdateClusterConfig", "UpdateClusterConfig", "UpdateClusterVersion", "TagResource",
		}, h.awsWrites())
	require.Equal(t, 1, h.maxConcurrentOperations())
	cluster := h.cluster()
	require.Equal(t, created, cluster.CreatedAt)
	require.ElementsMatch(t, []string{group}, cluster.ResourcesVpcConfig.SecurityGroupIds)
	require.Equal(t, "shop", cluster.Tags["team"])
	h.requireNoWrites(func() { h.apply(file).wantExit(0).wantOutput("Nothing to do") })

	noOp := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateClusterConfig", Status: 400, Code: "InvalidParameterException",
		Message: "Cluster is already at the desired configuration",
	})
	h.apply("resourcesVpcConfig: {endpointPrivateAccess: false}").wantExit(0)
	require.Equal(t, 1, noOp.hits(), "EKS's word counts over a description that lags")
}

func TestWorkloadsTiedToTheVersionWaitForTheControlPlane(t *testing.T) {
	cluster := smallCluster("1.33")
	cluster.Behavior.StatusLag = duration(2 * time.Second)
	h := setupCluster(t, cluster)
	file := func(version string) string {
		return strings.ReplaceAll(`version: VERSION
addons: [{name: kube-proxy}]
manifests:
  - {name: autoscaler, objects: [`+deployment("autoscaler", "autoscaler:VERSION", 1)+`]}
  - {name: early, beforeUpgrade: true, objects: [`+configMap("early", "VERSION")+`]}
releases: [{name: web, namespace: default, chart: `+webChart()+`, values: {image: "web:VERSION"}}]`, "VERSION", version)
	}
	images := func() string { return h.getField("default", "deployments", "{.items[*]..image}") }
	h.apply(file("1.33")).wantExit(0)

	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateClusterVersion", Times: 1, Code: "SubnetNotFound",
		Message: "gone",
	})
	h.apply(file("1.34")).wantExit(1).wantOutput("SubnetNotFound")
	require.Equal(t, "autoscaler:1.33 web:1.33", images())
	require.Equal(t, "1.34", h.getField("default", "configmap/early", "{.data.key}"))

	began := time.Now()
	h.apply(file("1.34")).wantExit(0)
	successful := h.waitForEvent("UpdateClusterVersion", journal.Successful).Time
	for _, request := range h.kubeRequests() {
		require.False(t, request.Write && request.Time.After(began) && request.Time.Before(successful),
			"%s came before the update was Successful", request.Path)
	}
	require.Equal(t, "autoscaler:1.34 web:1.34", images())
	h.requireVersion("1.34")
}

func TestCreateRetriesNewRoleAndLostReplies(t *testing.T) {
	h := setupWorker(t)
	h.apply("version: 1.34").wantExit(2).wantOutput("roleArn: is missing", "subnetIds: is missing")
	h.apply(newClusterFields+"addons: [{name: coredns}]").wantExit(3).wantOutput("add-on coredns", "nowhere to run")
	require.Empty(t, h.awsWrites())

	require.NoError(t, sandbox.control.SetBehavior(h.ctx, h.name, scenario.Behavior{ReplayTokens: new(false)}))
	unknown := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateCluster", Times: 3, Status: 400, Code: "InvalidParameterException",
		Message: "Role with arn: " + rolePrefix + "cluster, does not exist",
	})
	creates := []string{
		"CreateCluster", "CreateAccessEntry",
		"CreatePodIdentityAssociation", "CreateNodegroup", "CreateFargateProfile", "CreateAddon",
	}
	var lost []injectedFault
	for _, operation := range creates {
		lost = append(lost, h.addFault(scenario.Fault{Kind: scenario.LoseReply, Operation: operation, Times: 1}))
	}
	h.apply(newClusterFields + `accessEntries: [{principalArn: ROLE/dev}]
podIdentities: [{namespace: a, serviceAccount: b, roleArn: ROLE/pod}]
nodeGroups: [{name: web, nodeRole: ROLE/node}]
fargateProfiles: [{name: jobs, podExecutionRoleArn: ROLE/fargate, selectors: [{namespace: jobs}]}]
addons: [{name: coredns}]`).wantExit(0)

	require.Equal(t, 3, unknown.hits())
	for i, operation := range creates {
		require.Equal(t, 1, lost[i].hits(), operation)
		require.Len(t, slices.DeleteFunc(h.awsCalls(operation), func(c journal.Call) bool {
			return c.Status == 400
		}), 1, operation)
	}
	h.requireVersion("1.34")
}

func TestNewClusterWithSlowEndpoint(t *testing.T) {
	t.Parallel()
	const file = newClusterFields + `accessConfig: {authenticationMode: CONFIG_MAP}
awsAuth: {mapRoles: [{rolearn: ROLE/team/workers, username: "system:node:{{EC2PrivateDNSName}}",
  groups: ["system:bootstrappers", "system:nodes"]}]}`

	t.Run("is waited for", func(t *testing.T) {
		h := setupWorker(t)
		faults := []injectedFault{
			h.addFault(scenario.Fault{Kind: scenario.KubeHangDial, Cluster: h.name}),
			h.addFault(scenario.Fault{Kind: scenario.KubeHangTLS, Cluster: h.name}),
			h.addFault(scenario.Fault{Kind: scenario.KubeError, Cluster: h.name, Status: 401}),
		}
		run := h.apply(file)
		for i, symptom := range []string{"i/o timeout", "TLS handshake timeout", "does not know"} {
			run.wantOutput(symptom)
			if i == 0 {
				require.NoError(t, sandbox.control.AddSelfManagedNodes(h.ctx, h.name, rolePrefix+"workers", 2))
			}
			faults[i].remove()
		}
		run.wantExit(0)
		require.Contains(t, h.getField("kube-system", "configmap/aws-auth", "{.data.mapRoles}"), rolePrefix+"workers")
		eventually(t, "the nodes to join", func() bool {
			return strings.Count(h.kubectl("get", "nodes"), " Ready") == 2
		})
	})

	t.Run("is never a success if it never does", func(t *testing.T) {
		h := setupWorker(t)
		h.addFault(scenario.Fault{Kind: scenario.KubeError, Cluster: h.name, Status: 401})
		h.apply(file, "--timeout", "read=3s").wantExit(1).wantOutput("does not know "+h.user.ARN,
			"aws eks create-access-entry")
		require.Equal(t, types.ClusterStatusActive, h.cluster().Status, "a failure deletes nothing")
	})
}

func TestBadFileChangesNothing(t *testing.T) {
	h := setupWorker(t)
	h.apply("versionn: 1.34\nmanifests: [{name: a, path: missing.yaml, dependsOn: [a]}]").wantExit(2).
		wantOutput("cluster.yaml:5: versionn: unknown field", "cluster.yaml:6: manifests[0].path", "forms a cycle")
	h.temporal("execute", "ApplyCluster", h.name,
		`{"autoApprove":true,"spec":{"name":"`+h.name+
			`","region":"us-west-2","nodegroups":[],"manifests":[{"name":"a","path":"a.yaml"}]}}`).
		wantExit(1).wantOutput("BadInput", "spec.nodegroups: unknown field", "only the eksflow command can send")
	require.Empty(t, h.awsCalls())

	example, err := os.ReadFile(filepath.Join(sandbox.root, "examples/minimal.yaml"))
	require.NoError(t, err)
	h.withEnv(map[string]string{"TEMPORAL_ADDRESS": "127.0.0.1:9"}).
		eksflow("validate", "-f", h.writeFile("ok.yaml", string(example))).wantExit(0).wantOutput("is valid")
	h.eksflow("schema").wantExit(0).wantOutput(`"nodeGroups"`, `"ON_DEMAND"`)
}
