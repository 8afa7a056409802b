package e2e_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/limits"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

// faultyPlanner takes one deletion out of every plan, as a bug in the planner would.
type faultyPlanner struct {
	interceptor.WorkerInterceptorBase
	omitted atomic.Pointer[string]
}

func (f *faultyPlanner) InterceptActivity(
	_ context.Context, next interceptor.ActivityInboundInterceptor,
) interceptor.ActivityInboundInterceptor {
	return &omitting{interceptor.ActivityInboundInterceptorBase{Next: next}, f}
}

type omitting struct {
	interceptor.ActivityInboundInterceptorBase
	planner *faultyPlanner
}

func (o *omitting) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	result, err := o.Next.ExecuteActivity(ctx, in)
	if p, omitted := planIn(result), o.planner.omitted.Load(); p != nil && omitted != nil {
		for i := range p.Actions {
			deletes := &p.Actions[i].Deletes
			deletes.Objects = slices.DeleteFunc(deletes.Objects, func(d api.Deletion) bool {
				return d.String() == *omitted
			})
		}
		p.Findings = nil
	}
	return result, err
}

func planIn(result any) *plan.Plan {
	p, _ := result.(*plan.Plan)
	return p
}

// startFaultyWorker runs the product's own workflows and activities in this process. Call it before t.Parallel.
func (w *world) startFaultyWorker() *faultyPlanner {
	var pool *aws.Pool
	w.t.Run("read the AWS settings", func(t *testing.T) {
		for _, key := range []string{
			"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED",
		} {
			t.Setenv(key, w.env[key])
		}
		pool = must(aws.NewPool(w.ctx, 100, aws.NoMeter{}))(w.in(t))
	})
	planner := &faultyPlanner{}
	faulty := worker.New(sandbox.temporal, w.env["EKSFLOW_TASK_QUEUE"], worker.Options{
		Interceptors: []interceptor.WorkerInterceptor{planner}, DeadlockDetectionTimeout: time.Minute,
	})
	workflows.Register(faulty)
	faulty.RegisterActivity(activities.New(pool, limits.Limits{}))
	require.NoError(w.t, faulty.Start())
	w.t.Cleanup(faulty.Stop)
	return planner
}

func TestDeletionThatThePlanOmitsIsWithheld(t *testing.T) {
	w := newWorld(t)
	planner := w.startFaultyWorker()
	t.Parallel()
	w.addCluster(plain())

	manifest := func(objects ...string) string {
		return "manifests: [{name: base, objects: [" + strings.Join(objects, ", ") + "]}]\n"
	}
	release := func(objects ...string) string {
		return "releases: [{name: app, namespace: default, chart: " +
			w.chart("app", "templates/all.yaml", documents(objects...)) + "}]\n"
	}
	const addon, namespace = "addons: [{name: kube-proxy}]\n",
		"{apiVersion: v1, kind: Namespace, metadata: {name: team}}"
	stays := configMap("stays", "a")
	pruned := configMap("pruned", "a")
	upgraded := configMap("upgraded", "a")
	uninstalled := configMap("uninstalled", "a")
	w.apply(addon + manifest(stays, pruned, namespace) + release(upgraded, uninstalled)).exits(0)
	w.kubectl("create", "configmap", "inside", "-n", "team")
	inDefault := func(name string) func() bool {
		return func() bool { return w.get("default", "configmap/"+name, "{.metadata.name}") != "" }
	}

	for _, test := range []struct {
		omitted string
		file    func() string
		exists  func() bool
	}{
		{"ConfigMap default/pruned", func() string {
			return addon + manifest(stays, namespace) + release(upgraded, uninstalled)
		}, inDefault("pruned")},
		{"ConfigMap default/upgraded", func() string {
			return addon + manifest(stays, namespace) + release(uninstalled)
		}, inDefault("upgraded")},
		{"ConfigMap default/uninstalled", func() string {
			return addon + manifest(stays, namespace)
		}, inDefault("uninstalled")},
		{"add-on kube-proxy", func() string { return manifest(stays, namespace) }, func() bool {
			return strings.Contains(w.aws("eks", "list-addons", "--cluster-name", w.name), "kube-proxy")
		}},
		{"ConfigMap team/inside", func() string { return manifest(stays) }, func() bool {
			return w.get("default", "namespace/team", "{.status.phase}") == "Active"
		}},
	} {
		file := test.file()
		planner.omitted.Store(&test.omitted)
		code := 1
		if strings.HasPrefix(test.omitted, "add-on") {
			code = 3 // It is found before the step's first write, so nothing has changed.
		}
		w.apply(file, "--prune").exits(code).says("withheld the delete of", test.omitted,
			"the approved plan does not name that")
		require.True(t, test.exists(), test.omitted)

		planner.omitted.Store(nil)
		w.apply(file, "--prune", "--waive", "data-loss:Namespace team").exits(0).says("- delete " + test.omitted)
		require.False(t, test.exists(), test.omitted)
	}
}
