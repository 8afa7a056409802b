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

// plannerBug removes one deletion from every plan, as a bug in the planner would.
type plannerBug struct {
	interceptor.WorkerInterceptorBase
	omitted atomic.Pointer[string]
}

func (f *plannerBug) InterceptActivity(
	_ context.Context, next interceptor.ActivityInboundInterceptor,
) interceptor.ActivityInboundInterceptor {
	return &plannerBugInterceptor{interceptor.ActivityInboundInterceptorBase{Next: next}, f}
}

type plannerBugInterceptor struct {
	interceptor.ActivityInboundInterceptorBase
	planner *plannerBug
}

func (o *plannerBugInterceptor) ExecuteActivity(
	ctx context.Context, in *interceptor.ExecuteActivityInput,
) (any, error) {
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
func (h *harness) startFaultyWorker() *plannerBug {
	var pool *aws.Pool
	h.t.Run("read the AWS settings", func(t *testing.T) {
		for _, key := range []string{
			"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED",
		} {
			t.Setenv(key, h.env[key])
		}
		pool = must(aws.NewPool(h.ctx, 100, aws.NoMeter{}))(h.forSubtest(t))
	})
	planner := &plannerBug{}
	faulty := worker.New(sandbox.temporal, h.env["EKSFLOW_TASK_QUEUE"], worker.Options{
		Interceptors: []interceptor.WorkerInterceptor{planner}, DeadlockDetectionTimeout: time.Minute,
	})
	workflows.Register(faulty)
	faulty.RegisterActivity(activities.New(pool, limits.Limits{}))
	require.NoError(h.t, faulty.Start())
	h.t.Cleanup(faulty.Stop)
	return planner
}

func TestDeletionThatThePlanOmitsIsWithheld(t *testing.T) {
	h := newHarness(t)
	planner := h.startFaultyWorker()
	t.Parallel()
	h.addCluster(basicCluster())

	manifest := func(objects ...string) string {
		return "manifests: [{name: base, objects: [" + strings.Join(objects, ", ") + "]}]\n"
	}
	release := func(objects ...string) string {
		return "releases: [{name: app, namespace: default, chart: " +
			h.writeChart("app", "templates/all.yaml", yamlStream(objects...)) + "}]\n"
	}
	const addon, namespace = "addons: [{name: kube-proxy}]\n",
		"{apiVersion: v1, kind: Namespace, metadata: {name: team}}"
	stays := configMap("stays", "a")
	pruned := configMap("pruned", "a")
	upgraded := configMap("upgraded", "a")
	uninstalled := configMap("uninstalled", "a")
	h.apply(addon + manifest(stays, pruned, namespace) + release(upgraded, uninstalled)).wantExit(0)
	h.kubectl("create", "configmap", "inside", "-n", "team")
	inDefault := func(name string) func() bool {
		return func() bool { return h.getField("default", "configmap/"+name, "{.metadata.name}") != "" }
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
			return strings.Contains(h.aws("eks", "list-addons", "--cluster-name", h.name), "kube-proxy")
		}},
		{"ConfigMap team/inside", func() string { return manifest(stays) }, func() bool {
			return h.getField("default", "namespace/team", "{.status.phase}") == "Active"
		}},
	} {
		file := test.file()
		planner.omitted.Store(&test.omitted)
		code := 1
		if strings.HasPrefix(test.omitted, "add-on") {
			code = 3 // It is found before the step's first write, so nothing has changed.
		}
		h.apply(file, "--prune").wantExit(code).wantOutput("withheld the delete of", test.omitted,
			"the approved plan does not name that")
		require.True(t, test.exists(), test.omitted)

		planner.omitted.Store(nil)
		h.apply(file, "--prune", "--waive", "data-loss:Namespace team", "--waive", "still-needed:add-on kube-proxy").
			wantExit(0).wantOutput("- delete " + test.omitted)
		require.False(t, test.exists(), test.omitted)
	}
}
