package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/workflows/api"
)

func withoutCredentials(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

func TestCreateAndItsPrintedFileSendTheSameCluster(t *testing.T) {
	withoutCredentials(t)
	withFixture(t, func(t *testing.T, f fixture) {
		const create = "create 123 --version 1.30 --ttl 2d --nodes 3 --instance-type m7g.large,c7gn.large --spot " +
			"--nat none --tag team=true --admin caller --admin arn:aws:iam::123456789012:role/ops"
		path := filepath.Join(t.TempDir(), "cluster.yaml")
		require.NoError(t, os.WriteFile(path, []byte(f.eksflow(exitOK, create+" --print")), 0o600))
		require.Empty(t, f.runs)

		output := f.eksflow(exitOK, create+" --yes")
		require.Contains(t, output, "You get no access entry")
		require.Contains(t, output, "aws eks update-kubeconfig --name 123 --region eu-west-1")
		f.eksflow(exitOK, "apply --yes -f "+path)

		created, applied := f.runs[0].input.(api.ApplyInput), f.runs[1].input.(api.ApplyInput)
		require.True(t, created.CreateOnly)
		require.Equal(t, types.AMITypesAl2023Arm64Standard, created.Spec.NodeGroups[0].AMIType)
		require.Len(t, created.Spec.AccessEntries, 1)
		want, err := json.Marshal(created.Spec)
		require.NoError(t, err)
		got, err := json.Marshal(applied.Spec)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got))

		f.eksflow(exitOK, "apply --yes --ttl 0s -f "+path)
		require.Zero(t, f.runs[2].input.(api.ApplyInput).Spec.TTL)
	})
}

func TestCreateNamesTheFlagThatIsWrong(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		for arguments, want := range map[string]string{
			"a/b": "NAME: ", "shop --region mars": "--region: ", "shop --nodes 0": "--nodes: ",
			"shop --nat many": "--nat: ", "shop --tag team": "--tag: ", "shop --tag aws:a=b": "--tag: ",
			"shop --admin me": "--admin: ", "shop --admin node": "--admin: ", "shop --cidr 10.0.0.0": "--cidr: ",
			"shop --zones eu-west-1a": "--zones: ", "shop --ttl 31d": "--ttl",
			"shop --instance-type t4g.large,t3.large": "need different images",
		} {
			require.Contains(t, f.eksflow(exitBadInput, "create "+arguments), want)
		}
		require.Empty(t, f.runs)
	})
}

func TestCallerIsTheRoleWithItsPath(t *testing.T) {
	const role = "arn:aws:iam::" + awstest.Account + ":role/"
	const name = "AWSReservedSSO_Dev_0123"
	const full = role + "aws-reserved/sso.amazonaws.com/" + name
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	server := awstest.New(t)
	resolve := func(session string) (string, error) {
		server.Respond("GetCallerIdentity", "<Arn>arn:aws:sts::"+awstest.Account+":"+session+"</Arn>")
		file := api.Cluster{Region: "us-west-2", AccessEntries: []api.AccessEntry{{PrincipalARN: api.Caller}}}
		err := newApp(&strings.Builder{}, &strings.Builder{}).resolveCaller(t.Context(), &file)
		return file.AccessEntries[0].PrincipalARN, err
	}
	requireResolves := func(session, want string) {
		principal, err := resolve(session)
		require.NoError(t, err)
		require.Equal(t, want, principal)
	}

	server.Respond("GetRole", "<Role><Arn>"+full+"</Arn></Role>")
	requireResolves("assumed-role/"+name+"/me", full)

	server.Fail("GetRole", 403, "AccessDenied", "no")
	server.Respond("ListRoles", "<Roles><member><RoleName>"+name+"</RoleName><Arn>"+full+"</Arn></member></Roles>")
	requireResolves("assumed-role/"+name+"/me", full)

	server.Fail("ListRoles", 403, "AccessDenied", "no")
	requireResolves("assumed-role/ci/job", role+"ci")
	_, err := resolve("assumed-role/" + name + "/me")
	require.ErrorContains(t, err, "--admin")
	_, err = resolve("federated-user/me")
	require.ErrorContains(t, err, "neither an IAM user nor a role")
}
