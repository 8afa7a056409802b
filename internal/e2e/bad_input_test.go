package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestBadInputIsRefusedByCLIAndWorkflow(t *testing.T) {
	shared := setupCluster(t, smallCluster("1.32"))
	stranger, err := sandbox.control.AddUser(shared.ctx, shared.name+"-stranger")
	require.NoError(t, err)
	const cluster = `"cluster":{"name":"NAME","region":"us-west-2"}`

	for i, test := range []struct {
		name, flags, input string
		worker             map[string]string
		fault              scenario.FaultKind
		want               []string
	}{
		{name: "unknown cluster", flags: "NAMEx --to 1.34",
			input: `"cluster":{"name":"NAMEx","region":"us-west-2"},"version":"1.34"`,
			want:  []string{"there is no EKS cluster", "us-west-2 of account " + account}},
		{
			name: "downgrade", flags: "NAME --to 1.31", input: cluster + `,"version":"1.31"`,
			want: []string{"1.31 would be a downgrade"},
		},
		{
			name: "unsupported version", flags: "NAME --to 1.43", input: cluster + `,"version":"1.43"`,
			want: []string{"does not support 1.43", "1.32, 1.33, 1.34"},
		},
		{
			name: "mistyped version", flags: "NAME --to v1.34.2", input: cluster + `,"version":"v1.34.2"`,
			want: []string{"names only the minor"},
		},
		{
			name: "unquoted 1.30 is not 1.3", flags: "NAME --to 1.30", input: cluster + `,"version":1.30`,
			want: []string{"so 1.30 would be a downgrade"},
		},
		{
			name: "1.30 that lost its zero", flags: "NAME --to 1.3", input: cluster + `,"version":1.3`,
			want: []string{"keeps its zero"},
		},
		{name: "no version", flags: "NAME", input: cluster, want: []string{"is missing"}},
		{
			name: "unknown field", flags: "NAME --to 1.34 --dryrun", input: cluster + `,"version":"1.34","dryrun":true`,
			want: []string{"unknown", "dryrun"},
		},
		{name: "unknown add-on", flags: "NAME --to 1.34 --skip-addon kubeproxy",
			input: cluster + `,"version":"1.34","addons":{"kubeproxy":{"skip":true}}`,
			want:  []string{"no such managed add-on", "kube-proxy"}},
		{
			name: "no credentials", worker: map[string]string{"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
			want: []string{"no usable AWS credentials"},
		},
		{
			name: "wrong credentials", worker: map[string]string{"AWS_SECRET_ACCESS_KEY": "wrong"},
			want: []string{"does not accept the worker's credentials"},
		},
		{name: "no access to Kubernetes",
			worker: map[string]string{
				"AWS_ACCESS_KEY_ID": stranger.AccessKeyID, "AWS_SECRET_ACCESS_KEY": stranger.SecretAccessKey,
			},
			want: []string{"does not know " + stranger.ARN, "aws eks create-access-entry", "the role's path"}},
		{name: "no route to Kubernetes", fault: scenario.KubeRefuse, flags: "NAME --to 1.34 --timeout connect=1s",
			input: cluster + `,"version":"1.34","timeouts":{"connect":"1s"}`,
			want:  []string{"cannot reach the Kubernetes API"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := shared.forSubtest(t)
			if test.worker != nil {
				test.flags, test.input = "NAME --to 1.34", cluster+`,"version":"1.34"`
				h.env["EKSFLOW_TASK_QUEUE"] += fmt.Sprint("-", i)
				h.withEnv(test.worker).startWorker()
			}
			if test.fault != "" {
				defer h.addFault(scenario.Fault{Kind: test.fault, Cluster: h.name}).remove()
			}
			named := strings.NewReplacer("NAME", h.name)
			h.eksflow(strings.Fields("upgrade --yes " + named.Replace(test.flags))...).wantExit(2).
				wantOutput(test.want...)
			h.temporal("execute", "UpgradeCluster", fmt.Sprint(h.name, "-", i),
				`{"autoApprove":true,`+named.Replace(test.input)+`}`).
				wantExit(1).wantOutput(test.want...).wantOutput("BadInput", "Nothing was changed")
			require.Empty(t, h.events())
			require.Empty(t, h.awsWrites())
		})
	}
	shared.upgrade("1.34", "--yes", "--account", "012345678901").wantExit(3).
		wantOutput("expected 012345678901", "in account "+account, "Nothing was changed")
	require.Empty(t, shared.awsWrites())
}

func TestMissingPermissionFailsAtOnce(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	denied := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "UpdateNodegroupVersion", Status: 403, Code: "AccessDeniedException",
		Message: "not authorized",
	})
	h.upgrade("1.34", "--yes").wantExit(1).
		wantOutput("UpdateNodegroupVersion was denied", "Allow that action for "+h.user.ARN)
	require.Equal(t, 1, denied.hits())
}

func TestStarterWorksWithoutAServerWhereItCan(t *testing.T) {
	t.Parallel()
	h := newHarness(t).withEnv(map[string]string{"TEMPORAL_ADDRESS": "127.0.0.1:9"})
	h.eksflow("version").wantExit(0).wantOutput("eksflow ")
	h.eksflow("completion", "bash").wantExit(0).wantOutput("__start_eksflow")
	h.eksflow("upgrad").wantExit(2).wantOutput("upgrade")
	h.upgrade("1.34", "--timeout", "nodegroup=1h").wantExit(2).wantOutput(`did you mean "nodeGroup"`)
	h.withEnv(map[string]string{"AWS_REGION": ""}).upgrade("1.34").wantExit(2).wantOutput("--region: is missing")
	h.upgrade("1.34").wantExit(1).wantOutput("no Temporal server answers at 127.0.0.1:9")
}
