package preflight

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestInsightSeverityDependsOnStatusAndVersion(t *testing.T) {
	up := plan.PreflightScope{From: 31, To: 33}
	back := plan.PreflightScope{From: 33, To: 32}
	fixingSkew := plan.PreflightScope{From: 33, To: 32, ExpectsVersionSkew: true}
	for name, test := range map[string]struct {
		scope                 plan.PreflightScope
		name, version, status string
		want                  expected
	}{
		"passing": {up, "Health", "1.32", "PASSING", passes},
		"error": {
			up, "Health", "1.33", "ERROR", blocks("insight Health: its status is ERROR: it is so"),
		},
		"warning": {up, "Health", "1.32", "WARNING", warns("WARNING")},
		"an error to come": {
			up, "Deprecated APIs removed in Kubernetes v1.33", "1.33", "WARNING", blocks("will be an ERROR on 1.32"),
		},
		"AL2 ends on the way": {
			up, "Amazon Linux 2 compatibility", "1.32", "WARNING", blocks("before the hop to 1.33"),
		},
		"AL2 ends later": {
			plan.PreflightScope{From: 30, To: 32}, "Amazon Linux 2 compatibility", "1.31", "WARNING", warns(""),
		},
		"AL2 is being replaced": {
			plan.PreflightScope{From: 31, To: 33, ReplacesAL2: true},
			"Amazon Linux 2 compatibility", "1.33", "WARNING", warns(""),
		},
		"a warning for the next": {
			up, "Deprecated APIs removed in Kubernetes v1.32", "1.32", "WARNING", warns(""),
		},
		"a warning that stays":             {up, "Cluster health issues", "1.33", "WARNING", warns("")},
		"later add-ons":                    {up, "EKS add-on version compatibility", "1.33", "WARNING", warns("")},
		"unknown":                          {up, "Health", "1.32", "UNKNOWN", unchecked("UNKNOWN")},
		"a status yet to be added":         {up, "Health", "1.32", "ODD", unchecked("ODD")},
		"for no version":                   {up, "Health", "", "ERROR", blocks("")},
		"for the present version":          {up, "Health", "1.31", "ERROR", passes},
		"beyond the target":                {up, "Health", "1.34", "ERROR", passes},
		"kubelet skew":                     {up, "Kubelet version skew", "1.32", "ERROR", warns("")},
		"kube-proxy skew":                  {up, "kube-proxy version skew", "1.32", "UNKNOWN", warns("")},
		"add-ons":                          {up, "EKS add-on version compatibility", "1.32", "ERROR", warns("")},
		"skew in a rollback":               {back, "Kubelet version skew", "1.32", "ERROR", blocks("")},
		"skew yet to be fixed":             {fixingSkew, "Kubelet version skew", "1.32", "ERROR", passes},
		"others while skew is being fixed": {fixingSkew, "API usage", "1.32", "UNKNOWN", unchecked("")},
	} {
		t.Run(name, func(t *testing.T) {
			var findings []api.Finding
			if f, found := checkInsight(types.InsightSummary{
				Name: &test.name, KubernetesVersion: &test.version,
				InsightStatus: &types.InsightStatus{
					Status: types.InsightStatusValue(test.status), Reason: new("It is so."),
				},
			}, test.scope); found {
				findings = append(findings, f)
			}
			requireFindings(t, findings, test.want)
		})
	}
}

// slowEKS takes time over each refresh, and timestamps it with a clock that may be behind.
type slowEKS struct {
	takes, behind time.Duration
	started       time.Time
	starts, reads int
}

func (e *slowEKS) LastInsightsRefresh(context.Context, string) (aws.InsightsRefresh, error) {
	e.reads++
	if e.started.IsZero() {
		return aws.InsightsRefresh{}, nil
	}
	last := aws.InsightsRefresh{
		Status: types.InsightsRefreshStatusCompleted, StartedAt: e.started.Add(-e.behind).Truncate(time.Second),
	}
	if time.Since(e.started) < e.takes {
		last.Status = types.InsightsRefreshStatusInProgress
	}
	return last, nil
}

func (e *slowEKS) RefreshInsights(context.Context, string) error {
	e.started = time.Now()
	e.starts++
	return nil
}

func TestStaleInsightsAreRefreshedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		eks slowEKS
		// age is that of the last refresh when the step begins, if there is one.
		age time.Duration
		// checkRuns counts the attempts that got as far as the other checks.
		starts, checkRuns int
	}{
		"the first ever":                       {slowEKS{takes: time.Second}, 0, 1, 1},
		"yesterday's is stale":                 {slowEKS{takes: time.Second}, 24 * time.Hour, 1, 1},
		"one that ended a moment ago is stale": {slowEKS{}, time.Millisecond, 1, 1},
		"an older one is awaited and repeated": {slowEKS{takes: 5 * time.Second}, 2 * time.Second, 1, 1},
		"EKS's clock is behind":                {slowEKS{takes: time.Second, behind: time.Hour}, time.Hour, 1, 1},
		"a slow one does not repeat the lists": {slowEKS{takes: 5 * time.Minute}, 0, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Second / 2)
				eks := &test.eks
				began := time.Now()
				checkRuns := 0
				if test.age > 0 {
					eks.started = began.Add(-test.age)
				}
				for {
					r := &insightsRefresh{eks: eks, since: began}
					err := r.start(t.Context())
					if err == nil {
						checkRuns++
						err = r.wait(t.Context())
					}
					if err == nil {
						break
					}
					require.IsType(t, &problem.NotYet{}, err)
				}
				require.Equal(t, test.starts, eks.starts)
				require.Equal(t, test.checkRuns, checkRuns)
				require.GreaterOrEqual(t, time.Since(eks.started), eks.takes)
				require.Less(t, eks.reads, 30+int(eks.takes/(4*time.Second)))
			})
		})
	}
}

func TestPreflightUsesARefreshThatWasBegunForIt(t *testing.T) {
	for name, test := range map[string]struct {
		behind, delay time.Duration
		from          api.Version
		starts        int
	}{
		"one that is running":           {from: 33, starts: 1},
		"one that has ended":            {delay: time.Minute, from: 33, starts: 1},
		"EKS's clock is behind":         {behind: time.Minute, from: 33, starts: 1},
		"not one for another version":   {delay: time.Minute, from: 34, starts: 2},
		"not one from before an outage": {delay: time.Hour, from: 33, starts: 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				eks := &slowEKS{takes: 10 * time.Second, behind: test.behind, started: time.Now().Add(-time.Hour)}
				starter := NewRefreshStarter("shop")
				_, err := starter.Poll(t.Context(), eks)
				require.IsType(t, &problem.NotYet{}, err)
				startedAt, err := starter.Poll(t.Context(), eks)
				require.NoError(t, err)

				time.Sleep(2*time.Second + test.delay)
				request := Request{
					Scope: plan.PreflightScope{From: test.from}, StartedAt: time.Now(),
					Refresh: Refresh{StartedAt: startedAt, Version: 33},
				}
				r := &insightsRefresh{eks: eks, since: request.StartedAt, begun: request.begunRefresh()}
				require.NoError(t, r.start(t.Context()))
				require.Zero(t, time.Since(request.StartedAt), "the other checks run during the refresh")
				require.NoError(t, r.wait(t.Context()))
				require.Equal(t, test.starts, eks.starts)
				require.GreaterOrEqual(t, time.Since(eks.started), eks.takes)
			})
		})
	}
}

func TestRefreshThatSomebodyElseBeganEarlierIsNotTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		eks := &slowEKS{takes: 10 * time.Second, started: time.Now().Add(-5 * time.Second)}
		began := time.Now()
		starter := NewRefreshStarter("shop")
		startedAt, err := starter.Poll(t.Context(), eks)
		for ; err != nil; startedAt, err = starter.Poll(t.Context(), eks) {
			time.Sleep(time.Second)
		}
		require.True(t, startedAt.After(began))
		require.Equal(t, 1, eks.starts)
	})
}
