package activities

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// RunHealthCheck returns when one of the user's checks has passed.
func (a *Activities) RunHealthCheck(ctx context.Context, call Call, check spec.HealthCheck) (Done, error) {
	if check.URL != "" {
		return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
			return Done{}, t.probe(ctx, check)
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
func (t *attempt) probe(ctx context.Context, check spec.HealthCheck) error {
	address, err := t.secrets.Text(ctx, check.URL)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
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

// probeInterval is how often a watch asks each of the user's URLs, unless its limit is short.
const probeInterval = 15 * time.Second

// probes follows the user's URLs through a watch.
type probes struct {
	checks    []spec.HealthCheck
	limit     time.Duration
	next      time.Time
	downSince map[string]time.Time
}

// down names the checks that have not passed once within the limit.
func (p *probes) down(ctx context.Context, t *attempt) (down []string, err error) {
	if time.Now().Before(p.next) {
		return nil, nil
	}
	for _, check := range p.checks {
		err := t.probe(ctx, check)
		notYet, failed := errors.AsType[*problem.NotYet](err)
		switch since, known := p.downSince[check.Name]; {
		case err == nil:
			delete(p.downSince, check.Name)
		case !failed:
			return nil, err
		case !known:
			p.downSince[check.Name] = time.Now()
		case time.Since(since) > p.limit:
			down = append(down, "still waiting for "+notYet.Awaited)
		}
	}
	p.next = time.Now().Add(min(probeInterval, p.limit/4))
	return down, nil
}
