package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// expected is one expected finding. The zero value means none.
type expected struct {
	severity api.Severity
	// text is part of "OBJECT: MESSAGE. Fix: FIX".
	text string
}

func blocks(text string) expected    { return expected{api.SeverityBlocker, text} }
func warns(text string) expected     { return expected{api.SeverityWarning, text} }
func unchecked(text string) expected { return expected{api.SeverityCouldNotCheck, text} }

var passes expected

func requireFindings(t *testing.T, findings []api.Finding, want ...expected) {
	t.Helper()
	want = slices.DeleteFunc(want, func(v expected) bool { return v == passes })
	findings = mergeByObject(findings)
	require.Len(t, findings, len(want))
	for i, f := range findings {
		require.Contains(t, f.Object+": "+f.Message+". Fix: "+f.Fix, want[i].text)
		require.Equal(t, want[i].severity, f.Severity, f)
		require.Regexp(t, `^[a-z1].*[^.]$`, f.Message)
		require.Regexp(t, `^[a-z].*[^.]$`, f.Fix)
	}
}

func awsError(status int, code string) error {
	return &smithy.OperationError{ServiceID: "EKS", OperationName: "ListInsights", Err: &awshttp.ResponseError{
		RequestID: "1234",
		ResponseError: &smithyhttp.ResponseError{
			Response: &smithyhttp.Response{Response: &http.Response{StatusCode: status}},
			Err:      &smithy.GenericAPIError{Code: code, Message: "Not now."},
		},
	}}
}

func TestFailedReadBecomesAFindingOrARetry(t *testing.T) {
	for name, test := range map[string]struct {
		err error
		// retried errors become findings only on the last try.
		retried bool
		want    expected
	}{
		"denied by AWS": {
			awsError(403, "AccessDeniedException"), false,
			unchecked("cluster: a read was denied: eks:ListInsights: AccessDeniedException: not now. Fix: " +
				"allow the worker to look"),
		},
		"denied by EC2": {awsError(400, "UnauthorizedOperation"), false, unchecked("allow the worker to look")},
		"denied by Kubernetes": {
			apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "", errors.New("no")), false,
			unchecked("allow the worker to look"),
		},
		"not served": {
			apierrors.NewNotFound(schema.GroupResource{Resource: "pods"}, ""), false, unchecked("was refused"),
		},
		"API server error":    {apierrors.NewInternalError(errors.New("etcd")), true, unchecked("kept failing")},
		"unsupported":         {awsError(404, "UnknownOperationException"), false, unchecked("was refused")},
		"throttled":           {awsError(400, "ThrottlingException"), true, unchecked("kept failing")},
		"server error":        {awsError(500, "ServerException"), true, unchecked("kept failing")},
		"expired credentials": {awsError(403, "ExpiredTokenException"), true, unchecked("kept failing")},
		"unknown login":       {apierrors.NewUnauthorized("who?"), true, unchecked("kept failing")},
		"no answer":           {errors.New("connection refused"), true, unchecked("connection refused")},
		"slow":                {problem.Await("EKS"), true, unchecked("time ran out while waiting for EKS")},
	} {
		t.Run(name, func(t *testing.T) {
			two := []check{
				{
					name: "a", applies: isUpgrade, permissions: "to look",
					run: func(context.Context, *clusterState) ([]api.Finding, error) { return nil, test.err },
				},
				{name: "b", applies: isUpgrade, run: func(context.Context, *clusterState) ([]api.Finding, error) {
					return []api.Finding{newFinding(api.SeverityBlocker, "thing", "fix it", "it is broken")}, nil
				}},
			}
			s := &clusterState{Request: Request{Scope: plan.PreflightScope{From: 31, To: 32}}}
			findings, err := s.runChecks(t.Context(), two)
			if test.retried {
				require.ErrorIs(t, err, test.err)
				s.LastAttempt = true
				findings, err = s.runChecks(t.Context(), two)
			}
			require.NoError(t, err)
			requireFindings(t, findings, test.want, blocks("it is broken"))
			require.Equal(t, "a:cluster", findings[0].Waiver)
		})
	}
}

func TestPermanentErrorsAbortEvenTheLastAttempt(t *testing.T) {
	s := &clusterState{Request: Request{LastAttempt: true}}
	require.True(t, s.shouldAbort(t.Context(), problem.New(problem.Refused, "the cluster was recreated")))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.True(t, s.shouldAbort(cancelled, cancelled.Err()))
}

func TestOnlyRelevantChecksRun(t *testing.T) {
	applying := func(scope plan.PreflightScope) string {
		var names []string
		for _, c := range checks {
			if c.applies(scope) && c.name != plan.CheckHealth { // That one always runs.
				names = append(names, c.name)
			}
		}
		return strings.Join(slices.Compact(names), " ")
	}
	require.Empty(t, applying(plan.PreflightScope{From: 33, To: 33}))
	require.Equal(t, "webhook surge-addresses single-replica bare-pod placement data-loss",
		applying(plan.PreflightScope{From: 33, To: 33, Forced: []string{"web"}}))
	require.Equal(t,
		"disruption-budget webhook do-not-disrupt tolerates-cordon surge-addresses single-replica bare-pod placement "+
			"data-loss",
		applying(plan.PreflightScope{From: 33, To: 33, NodeKinds: []plan.NodeKind{plan.AutoModeNode}}))
	require.Equal(t, "removed-api self-managed-addon webhook api-service controller-compatibility karpenter-image "+
		"subnet-addresses end-of-support eks-insights",
		applying(plan.PreflightScope{From: 33, To: 34, Addons: []string{"kube-proxy"}}))
}

func testFinding(check string, severity api.Severity, object, message string) api.Finding {
	return api.Finding{Check: check, Severity: severity, Object: object, Message: message, Fix: "fix it"}
}

func TestReportMergesWaivesAndSorts(t *testing.T) {
	var got []string
	for _, f := range report([]api.Finding{
		testFinding("a", api.SeverityWarning, "x", "one"), testFinding("b", api.SeverityWarning, "y", "two"),
		testFinding("b", api.SeverityBlocker, "y", "three\n\x1b"),
		testFinding("a", api.SeverityBlocker, "w", "four"), testFinding("b", api.SeverityCouldNotCheck, "x", "five"),
		testFinding("b", api.SeverityCouldNotCheck, "x", "five"),
	}, []string{"a:w", "b:z"}) {
		got = append(got, fmt.Sprintf("%s:%s %s: %s", f.Check, f.Object, f.Label(), f.Message))
	}
	require.Equal(t,
		[]string{"b:x could not check: five", "b:y blocker: three \uFFFD; two", "a:w waived: four", "a:x warning: one"},
		got)
}

func TestReportIsCapped(t *testing.T) {
	many := func(check string, severity api.Severity, n int) (findings []api.Finding) {
		for i := range n {
			findings = append(findings,
				testFinding(check, severity, fmt.Sprintf("%s %03d", severity, i), strings.Repeat("x", 2*maxMessage)))
		}
		return findings
	}
	t.Run("hidden blockers stop the run, and cannot be waived together", func(t *testing.T) {
		got := report(many("a", api.SeverityBlocker, 30), []string{"a:other objects", "a:blocker 000"})
		require.Len(t, got, maxPerCheck+2)
		sum := got[maxPerCheck]
		require.Contains(t, sum.Message, "4 more findings")
		require.True(t, sum.IsBlocking())
		require.Empty(t, sum.Waiver)
		require.True(t, got[maxPerCheck+1].Waived)
	})
	t.Run("warnings are hidden before blockers", func(t *testing.T) {
		got := api.Plan{
			Findings: report(append(many("a", api.SeverityWarning, 40), many("a", api.SeverityBlocker, 1)...), nil),
		}
		require.Len(t, got.Blockers(), 1)
		require.Equal(t, "blocker 000", got.Findings[0].Object)
	})
	t.Run("the worst report fits a payload", func(t *testing.T) {
		var all []api.Finding
		for _, c := range checks {
			all = append(all, many(c.name, api.SeverityBlocker, 30)...)
		}
		data, err := json.Marshal(report(all, nil))
		require.NoError(t, err)
		require.Less(t, len(data), 600_000, "under a third of Temporal's 2 MB, which leaves room for the plan")
	})
}

func TestForeignSentencesBecomeOneClause(t *testing.T) {
	require.Equal(t,
		"update to v1.32; see the guide; EKS helps", asClause("Update to v1.32.  See the guide.\nEKS helps."))
}
