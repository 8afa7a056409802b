package aws_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestSessionNameIdentifiesTheRunWithinSTSLimits(t *testing.T) {
	const run = "01234567-89ab-cdef-0123-456789abcdef"
	require.Equal(t, "eksflow-upgrade-shop-1f", aws.SessionName("upgrade-shop-1f", run))
	require.Equal(t, "eksflow-fleet_all_shop@"+run, aws.SessionName("fleet/all/shop", run))
	require.Len(t, aws.SessionName(strings.Repeat("x", 56), run), 64)
	for _, id := range []string{strings.Repeat("x", 57), strings.Repeat("é", 400), "a@b"} {
		require.Regexp(t, `^eksflow-\w{3,19}@`+run+"$", aws.SessionName(id, run))
	}
}

const describeUpdate = "GET /clusters/shop/updates/id"

// newPool returns a pool whose role sessions last for lifetime, and whose updates have all finished.
func newPool(t *testing.T, callsPerSecond float64, lifetime time.Duration) (*aws.Pool, *awstest.Server) {
	server := awstest.New(t)
	server.Respond(describeUpdate, `{"update":{"status":"Successful"}}`)
	server.Respond("AssumeRole",
		"<Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken>"+
			"<Expiration>"+time.Now().Add(lifetime).UTC().Format(time.RFC3339)+"</Expiration></Credentials>")
	pool, err := aws.NewPool(t.Context(), callsPerSecond, aws.NoMeter{})
	require.NoError(t, err)
	return pool, server
}

func roleIn(account string) api.ClusterRef {
	return api.ClusterRef{
		Region: "us-west-2", AssumeRole: &api.AssumeRole{RoleARN: "arn:aws:iam::" + account + ":role/ops"},
	}
}

func readUpdate(t *testing.T, pool *aws.Pool, account, run string) {
	t.Helper()
	session, err := pool.Session(t.Context(), roleIn(account), run)
	require.NoError(t, err)
	_, err = session.Update(t.Context(), aws.UpdateScope{Cluster: "shop"}, "id")
	require.NoError(t, err)
}

func TestSessionsBelongToOneRunAndFinishedUpdatesToOneAccount(t *testing.T) {
	pool, server := newPool(t, 1e6, time.Hour)
	for _, run := range []string{"a", "b", "a"} {
		readUpdate(t, pool, "111111111111", run)
	}
	require.Len(t, server.Requests("AssumeRole"), 2)
	require.Len(t, server.Requests(describeUpdate), 1)
	readUpdate(t, pool, "222222222222", "a")
	require.Len(t, server.Requests(describeUpdate), 2)
}

func TestCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	pool, server := newPool(t, 1e6, 4*time.Minute)
	readUpdate(t, pool, "111111111111", "run")
	require.Len(t, server.Requests("AssumeRole"), 2)
}

func TestAssumingARoleCountsAgainstItsAccountsRateLimit(t *testing.T) {
	pool, server := newPool(t, 0.001, time.Hour)
	for _, account := range []string{"111111111111", "222222222222"} {
		_, err := pool.Session(t.Context(), roleIn(account), "first")
		require.NoError(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := pool.Session(ctx, roleIn("111111111111"), "second")
	require.Error(t, err)
	require.Len(t, server.Requests("AssumeRole"), 2)
}

func TestAddonVersionsAreCachedForEachPrincipalAndAddon(t *testing.T) {
	const describeVersions = "GET /addons/supported-versions"
	pool, server := newPool(t, 1e6, time.Hour)
	server.Respond(describeVersions, "{}")
	for _, read := range [][2]string{
		{"111111111111", "coredns"}, {"111111111111", "coredns"}, {"111111111111", "vpc-cni"},
		{"222222222222", "coredns"},
	} {
		session, err := pool.Session(t.Context(), roleIn(read[0]), "run")
		require.NoError(t, err)
		_, err = session.AddonVersions(t.Context(), read[1])
		require.NoError(t, err)
	}
	require.Len(t, server.Requests(describeVersions), 3)
}

func TestSessionInAnotherAccountIsRefused(t *testing.T) {
	_, err := awstest.New(t).Pool().
		Session(t.Context(), api.ClusterRef{Region: "us-west-2", Account: "222222222222"}, "")
	require.ErrorContains(t, err, "expected 222222222222")
}

func TestFailedWriteIsSentOnlyOnce(t *testing.T) {
	server := awstest.New(t)
	server.Fail("CreateTags", http.StatusInternalServerError, "InternalError", "")
	require.Error(t, server.Session().TagEC2Resource(awstest.WriteContext(t, guard.Approval{}), "vol-1", "k", "v"))
	require.Len(t, server.Requests("CreateTags"), 1)
}

func TestFenceWithholdsAWriteButNotADryRun(t *testing.T) {
	server := awstest.New(t)
	server.Fail("CreateLaunchTemplate", http.StatusPreconditionFailed, "DryRunOperation", "")
	session := server.Session()
	require.ErrorIs(t, session.TagEC2Resource(t.Context(), "vol-1", "k", "v"), fence.ErrWriteWithheld)
	require.NoError(t, session.DryRunCreateTemplate(t.Context()))
}
