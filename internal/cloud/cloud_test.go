package cloud_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/spec"
)

func TestSessionName(t *testing.T) {
	const run = "01234567-89ab-cdef-0123-456789abcdef"
	require.Equal(t, "eksflow-upgrade-shop-1f", cloud.SessionName("upgrade-shop-1f", run))
	require.Equal(t, "eksflow-fleet_all_shop@"+run, cloud.SessionName("fleet/all/shop", run))
	require.Len(t, cloud.SessionName(strings.Repeat("x", 56), run), 64)
	for _, id := range []string{strings.Repeat("x", 57), strings.Repeat("é", 400), "a@b"} {
		require.Regexp(t, `^eksflow-\w{3,19}@`+run+"$", cloud.SessionName(id, run))
	}
}

// fakeAWS grants sessions of a lifetime, and calls every update finished.
func fakeAWS(t *testing.T, callsPerSecond float64, lifetime time.Duration) (pool *cloud.Pool, assumed, described *atomic.Int32) {
	assumed, described = new(atomic.Int32), new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("Action") != "AssumeRole" {
			described.Add(1)
			_, _ = fmt.Fprint(w, `{"update":{"status":"Successful"}}`)
			return
		}
		assumed.Add(1)
		_, _ = fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>
			<SessionToken>c</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			time.Now().Add(lifetime).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(server.Close)
	for key, value := range map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"} {
		t.Setenv(key, value)
	}
	pool, err := cloud.NewPool(t.Context(), callsPerSecond, cloud.NoMeter{})
	require.NoError(t, err)
	return pool, assumed, described
}

func in(account string) spec.ClusterRef {
	return spec.ClusterRef{Region: "us-west-2", AssumeRole: &spec.AssumeRole{RoleARN: "arn:aws:iam::" + account + ":role/ops"}}
}

func readUpdate(t *testing.T, pool *cloud.Pool, account, run string) {
	t.Helper()
	session, err := pool.Session(t.Context(), in(account), run)
	require.NoError(t, err)
	_, err = session.Update(t.Context(), cloud.UpdateScope{Cluster: "shop"}, "id")
	require.NoError(t, err)
}

func TestSessionsAreDroppedButFinishedUpdatesAreShared(t *testing.T) {
	pool, assumed, described := fakeAWS(t, 1e6, time.Hour)
	const runs = 1001
	for i := range runs {
		readUpdate(t, pool, "111111111111", fmt.Sprint("run", i))
		readUpdate(t, pool, "111111111111", "run0")
	}
	require.EqualValues(t, runs, assumed.Load(), "a session in use stays")
	readUpdate(t, pool, "111111111111", "run1")
	require.EqualValues(t, runs+1, assumed.Load(), "the stalest went")
	require.EqualValues(t, 1, described.Load())
	readUpdate(t, pool, "222222222222", "run0")
	require.EqualValues(t, 2, described.Load(), "accounts share nothing")
}

func TestCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	pool, assumed, _ := fakeAWS(t, 1e6, 4*time.Minute)
	readUpdate(t, pool, "111111111111", "run")
	require.EqualValues(t, 2, assumed.Load())
}

func TestAssumingARoleSpendsItsAccountsBudget(t *testing.T) {
	pool, assumed, _ := fakeAWS(t, 0.001, time.Hour)
	for _, account := range []string{"111111111111", "222222222222"} {
		_, err := pool.Session(t.Context(), in(account), "first")
		require.NoError(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := pool.Session(ctx, in("111111111111"), "second")
	require.Error(t, err)
	require.EqualValues(t, 2, assumed.Load())
}
