package metric

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	noSeries  = `{"status":"success","data":{"resultType":"vector","result":[]}}`
	oneSeries = `{"status":"success","data":{"resultType":"vector","result":[` +
		`{"metric":{"__name__":"ALERTS","alertname":"Errors"},"value":[1,"1"]}]}}`
	describeAlarms = "POST /service/GraniteServiceVersion20100801/operation/DescribeAlarms"
)

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func readOne(t *testing.T, c *steptest.Cluster, reader *Reader, q api.PrometheusQuery) Reading {
	return reader.Read(t.Context(), c.Attempt(), []api.HealthCheck{{Name: "errors", Prometheus: &q}})[0]
}

func TestOnlyACompleteEmptyAnswerPasses(t *testing.T) {
	c := steptest.New(t)
	with := func(body, field string) string { return "{" + field + "," + body[1:] }
	result := func(kind, value string) string {
		return fmt.Sprintf(`{"status":"success","data":{"resultType":%q,"result":%s}}`, kind, value)
	}
	sample := `{"metric":{"pod":"a\u001b[2J\nb` + strings.Repeat("c", 500) + `"},"value":[1,"0"]}`
	samples := func(n int) string { return "[" + strings.Repeat(sample+",", n-1) + sample + "]" }
	for _, test := range []struct {
		status int
		body   string
		want   State
		detail string
	}{
		{200, noSeries, Passing, ""},
		{200, result("matrix", "[]"), Passing, ""},
		{200, with(noSeries, `"warnings":["PromQL info: metric might not be a counter"]`), Passing, ""},
		{200, oneSeries, Firing, "1 series: ALERTS{alertname=Errors}"},
		{200, with(oneSeries, `"warnings":["a store is down"]`), Firing, "1 series"},
		{200, result("matrix", `[{"metric":{"a":"b"},"values":[[1,"1"]]}]`), Firing, "{a=b}"},
		{200, result("vector", samples(5)), Firing, "ccc... and 2 more"},
		{200, result("vector", samples(20_000)), Firing, "over 8 MiB of series"},
		{200, with(noSeries, `"warnings":["a store is down"]`), Unanswered, "incomplete: a store is down"},
		{200, with(noSeries, `"isPartial":true`), Unanswered, "partial"},
		{200, "<html>Sign in</html>", Unanswered, "not that of a Prometheus query"},
		{200, `{}`, Unanswered, "not that of a Prometheus query"},
		{200, `{"status":"success","data":null}`, Unanswered, "not that of a Prometheus query"},
		{200, result("vector", "[null]"), Unanswered, "not that of a Prometheus query"},
		{204, "", Unanswered, "not that of a Prometheus query"},
		{302, "", Unanswered, "302, a redirect"},
		{401, "", Unanswered, "needs a valid token"},
		{503, "Service Unavailable", Unanswered, "answered 503"},
		{422, `{"status":"error","errorType":"execution","error":"too many samples"}`, Unanswered, "too many samples"},
		{400, `{"status":"error","errorType":"bad_data","error":"1:3: parse error"}`, Invalid, "1:3: parse error"},
		{200, result("scalar", `[1,"0"]`), Invalid, "returns a scalar"},
		{200, result("string", `[1,""]`), Invalid, "returns a string"},
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/login" {
				answer(w, http.StatusOK, noSeries)
				return
			}
			w.Header().Set("Location", "/login")
			answer(w, test.status, test.body)
		})
		got := readOne(t, c, new(Reader), api.PrometheusQuery{URL: url, Query: "up == 0"})
		require.Equal(t, test.want, got.State, "%.200s: %s", test.body, got.Detail)
		require.Contains(t, got.Detail, test.detail)
		require.NotRegexp(t, `[\x00-\x1f]`, got.Detail)
	}
}

func TestServerThatIsDownIsNoPassAndItsURLIsNotQuoted(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	got := readOne(t, steptest.New(t), new(Reader), api.PrometheusQuery{URL: server.URL + "?key=hunter2", Query: "up"})
	require.Equal(t, Unanswered, got.State)
	require.Contains(t, got.Detail, "connection refused")
	require.NotContains(t, got.Detail, "hunter2")
}

func TestQueryReachesAMultiTenantServerUnderAPrefix(t *testing.T) {
	c := steptest.New(t)
	c.AWS.Respond("GetParameter", `{"Parameter":{"Value":"hunter2\n"}}`)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		assert.Equal(t, []string{"/prometheus/api/v1/query", `up{cluster="shop"}`, "false", "team", "123", "hunter2"},
			[]string{
				r.URL.Path, r.FormValue("query"), r.FormValue("partial_response"), r.Header.Get("X-Scope-OrgID"), user,
				password,
			})
		answer(w, http.StatusOK, noSeries)
	})
	require.Equal(t, Passing, readOne(t, c, new(Reader), api.PrometheusQuery{
		URL: url + "/prometheus/api/v1/query?partial_response=false", Query: `up{cluster="${cluster}"}`,
		Username: "123", Token: "${ssm:/${cluster}/token}", Tenant: "team",
	}).State)
	require.Contains(t, c.AWS.Requests("GetParameter")[0].Body, "/shop/token")
}

func TestRotatedTokenIsReadAgainAndNeverShown(t *testing.T) {
	c := steptest.New(t)
	var valid atomic.Value
	rotate := func(token string) {
		valid.Store("Bearer " + token)
		c.AWS.Respond("GetParameter", `{"Parameter":{"Value":"`+token+`"}}`)
	}
	q := api.PrometheusQuery{Query: "up == 0", Token: "${ssm:/token}"}
	q.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != valid.Load() {
			answer(w, http.StatusUnauthorized, `{"status":"error","error":"`+got+` has expired"}`)
			return
		}
		answer(w, http.StatusOK, noSeries)
	})
	var reader Reader
	rotate("first-token")
	require.Equal(t, Passing, readOne(t, c, &reader, q).State)
	require.Equal(t, Passing, readOne(t, c, &reader, q).State)
	require.Len(t, c.AWS.Requests("GetParameter"), 1)
	rotate("second-token")
	require.Equal(t, "the query failed: Bearer (hidden) has expired", readOne(t, c, &reader, q).Detail)
	require.Equal(t, Passing, readOne(t, c, &reader, q).State)

	c.AWS.Fail("GetParameter", http.StatusBadRequest, "ParameterNotFound", "")
	require.Equal(t, Invalid, readOne(t, c, new(Reader), q).State)
}

// The server refuses POST, so that the client's fallback to GET is signed too.
func TestSignatureCoversTheRequestAsItArrives(t *testing.T) {
	c := steptest.New(t)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sum := sha256.Sum256(body)
		at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		again, _ := http.NewRequest(r.Method, "http://"+r.Host+r.RequestURI, strings.NewReader(string(body)))
		if kind := r.Header.Get("Content-Type"); kind != "" {
			again.Header.Set("Content-Type", kind)
		}
		assert.NoError(t, v4.NewSigner().SignHTTP(r.Context(), aws.Credentials{
			AccessKeyID: "dummy", SecretAccessKey: "dummy",
		}, again, hex.EncodeToString(sum[:]), "aps", "us-west-2", at))
		assert.Equal(t, again.Header.Get("Authorization"), r.Header.Get("Authorization"))
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		answer(w, http.StatusOK, noSeries)
	})
	q := api.PrometheusQuery{URL: url + "/workspaces/ws-1/", Query: `up{a=~"b+"} == 0`, SigV4: true}
	require.Equal(t, Passing, readOne(t, c, new(Reader), q).State)
}

func TestSignatureIsForTheWorkspacesRegion(t *testing.T) {
	session := awstest.New(t).Session()
	for host, region := range map[string]string{
		"aps-workspaces.eu-west-1.amazonaws.com":                  "eu-west-1",
		"aps-workspaces-fips.us-east-2.api.aws":                   "us-east-2",
		"vpce-1-a.aps-workspaces.ap-south-1.vpce.amazonaws.com:1": "ap-south-1",
		"metrics.example.com":                                     "us-west-2",
	} {
		unsent := httptest.NewRequest(http.MethodGet, "https://"+host+"/", nil)
		require.NoError(t, session.SignPrometheusRequest(unsent))
		require.Contains(t, unsent.Header.Get("Authorization"), "/"+region+"/aps/aws4_request")
	}
}

func TestOnlyAnAlarmThatIsOKPasses(t *testing.T) {
	type alarm struct{ AlarmName, StateValue, StateReason, EvaluationState string }
	body, err := cbor.Marshal(map[string][]alarm{
		"MetricAlarms": {
			{"shop-ok", "OK", "", ""}, {"a:b", "ALARM", "Threshold Crossed", ""},
			{"idle", "INSUFFICIENT_DATA", "", ""}, {"partial", "OK", "", "PARTIAL_DATA"},
		},
		"CompositeAlarms": {{AlarmName: "site", StateValue: "ALARM"}},
	})
	require.NoError(t, err)
	c := steptest.New(t)
	c.AWS.Respond(describeAlarms, string(body))
	const own = "arn:aws:cloudwatch:us-east-1:" + awstest.Account + ":alarm:"
	var gates []api.HealthCheck
	for _, name := range []string{
		"${cluster}-ok", own + "a:b", "idle", "partial", "site", "typo",
		"arn:aws:cloudwatch:us-west-2:222222222222:alarm:shop-ok",
	} {
		gates = append(gates, api.HealthCheck{Alarm: name})
	}
	readings := new(Reader).Read(t.Context(), c.Attempt(), gates)
	var states []State
	for _, r := range readings {
		states = append(states, r.State)
	}
	require.Equal(t, []State{Passing, Firing, Unanswered, Unanswered, Firing, Invalid, Invalid}, states)
	require.Equal(t, "alarm a:b is in ALARM: Threshold Crossed", readings[1].Detail)
	require.Len(t, c.AWS.Requests(describeAlarms), 2, "one for each region")

	c.AWS.Fail(describeAlarms, http.StatusForbidden, "AccessDenied", "")
	require.Equal(t, Unanswered, new(Reader).Read(t.Context(), c.Attempt(), gates[:1])[0].State)
}
