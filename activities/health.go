package activities

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Baseline says which workloads were healthy: those that existed, less a list. That keeps it small.
type Baseline struct {
	// Newest is when the last of them was made, by the cluster's own clock.
	Newest time.Time `json:"newest"`
	// Unhealthy holds short digests of names.
	Unhealthy []string `json:"unhealthy,omitempty"`
}

func shortDigest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// TakeBaseline notes which workloads a later gate may expect to be healthy.
func (a *Activities) TakeBaseline(ctx context.Context, call Call) (Baseline, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (baseline Baseline, err error) {
		client, err := t.Kube(ctx)
		if err != nil {
			return baseline, err
		}
		err = client.EachWorkload(ctx, func(w kube.Workload) {
			if w.CreatedAt.After(baseline.Newest) {
				baseline.Newest = w.CreatedAt
			}
			if !w.Healthy() {
				baseline.Unhealthy = append(baseline.Unhealthy, shortDigest(w.Name))
			}
		})
		return baseline, err
	})
}

// AwaitWorkloads returns when each workload that was healthy has been seen healthy again.
// They need not be so all at once, which on a busy cluster they never are.
func (a *Activities) AwaitWorkloads(ctx context.Context, call Call, baseline Baseline) (Done, error) {
	excused := map[string]bool{}
	for _, digest := range baseline.Unhealthy {
		excused[digest] = true
	}
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		client, err := t.Kube(ctx)
		if err != nil {
			return Done{}, err
		}
		var sick []string
		err = client.EachWorkload(ctx, func(w kube.Workload) {
			if digest := shortDigest(w.Name); w.Healthy() {
				excused[digest] = true
			} else if !excused[digest] && !w.CreatedAt.After(baseline.Newest) {
				sick = append(sick, w.String())
			}
		})
		if slices.Sort(sick); err == nil && len(sick) > 0 {
			err = problem.Await("%s to be healthy again", text.Some(sick, 10))
		}
		return Done{}, err
	})
}

// RunHealthCheck returns when one of the user's checks has passed.
func (a *Activities) RunHealthCheck(ctx context.Context, call Call, check spec.HealthCheck) (Done, error) {
	if check.URL != "" {
		return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
			address, err := t.secrets.Text(ctx, check.URL)
			if err != nil {
				return Done{}, err
			}
			return Done{}, probe(ctx, spec.HealthCheck{Name: check.Name, URL: address})
		})
	}
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		job, err := spec.ParseJob(check.Job)
		if err != nil {
			return problem.New(problem.BadInput, "health check %s: %v", check.Name, err)
		}
		token := *requestToken(ctx)
		job.Name, job.GenerateName = "eksflow-"+check.Name+"-"+token[len(token)-10:], ""
		job.Namespace = cmp.Or(job.Namespace, metav1.NamespaceDefault)
		// Long enough to read a failure's logs the next morning.
		job.Spec.TTLSecondsAfterFinished = cmp.Or(job.Spec.TTLSecondsAfterFinished, new(int32(24*60*60)))
		client, err := t.Kube(ctx)
		if err != nil {
			return err
		}
		return client.RunJob(ctx, job)
	})
}

// prober follows no redirect, or a login page could pass for health.
var prober = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// probe reports nothing of an answer but its status.
func probe(ctx context.Context, check spec.HealthCheck) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, check.URL, nil)
	if err != nil {
		return problem.New(problem.BadInput, "health check %s: %v", check.Name, err)
	}
	request.Close = true
	reply, err := prober.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return problem.Await("health check %s to be answered: %v", check.Name, failure.Err)
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return problem.Await("health check %s to answer 2xx, not %d", check.Name, reply.StatusCode)
	}
	return nil
}
