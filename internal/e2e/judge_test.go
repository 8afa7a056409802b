package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// records decodes only the lines that have a string ending in name, since tests poll a journal that all of them share.
func records[T any](w *world, file, name string) []T {
	w.t.Helper()
	return must(journal.Read[T](filepath.Join(sandbox.dir, file), name+`"`))(w)
}

func (w *world) callsBy(principal string) []journal.Call {
	return slices.DeleteFunc(records[journal.Call](w, journal.CallsFile, principal), func(c journal.Call) bool {
		return c.Principal != principal
	})
}

// calls are the worker's calls to AWS: those of the named operations, or all.
func (w *world) calls(operations ...string) []journal.Call {
	return slices.DeleteFunc(w.callsBy(w.user.ARN), func(c journal.Call) bool {
		return len(operations) > 0 && !slices.Contains(operations, c.Operation)
	})
}

// writes names every write to AWS that the worker sent, accepted or not.
func (w *world) writes() []string {
	var writes []string
	for _, call := range w.calls() {
		if call.Write {
			writes = append(writes, strings.TrimSpace(call.Operation+" "+call.Resource))
		}
	}
	return writes
}

func (w *world) kubeRequests() []journal.KubeRequest {
	return slices.DeleteFunc(records[journal.KubeRequest](w, journal.KubeFile, w.name),
		func(r journal.KubeRequest) bool { return r.Cluster != w.name })
}

func (w *world) events() []journal.Event {
	return slices.DeleteFunc(records[journal.Event](w, journal.EventsFile, w.name), func(e journal.Event) bool {
		return e.Cluster != w.name
	})
}

// updates lists the updates that EKS began, in order. An add-on's version is left out.
func (w *world) updates() []string {
	var updates []string
	for _, e := range w.events() {
		switch {
		case e.Phase != journal.Started:
		case e.Operation == "UpdateClusterVersion":
			updates = append(updates, "control plane "+e.Version)
		case e.Operation == "UpdateNodegroupVersion":
			updates = append(updates, strings.TrimSpace(e.Resource+" "+e.Version))
		case e.Operation == "UpdateAddon":
			updates = append(updates, e.Resource)
		}
	}
	return updates
}

// mostAtOnce is the largest number of operations that ran together.
func (w *world) mostAtOnce() int {
	running, most := 0, 0
	for _, e := range w.events() {
		if e.Phase == journal.Started {
			running++
		} else {
			running--
		}
		most = max(most, running)
	}
	return most
}

func (w *world) awaitEvent(operation string, phase journal.Phase) (found journal.Event) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("%s to be %s", operation, phase), func() bool {
		events := w.events()
		i := slices.IndexFunc(events, func(e journal.Event) bool {
			return e.Operation == operation && e.Phase == phase
		})
		if i >= 0 {
			found = events[i]
		}
		return i >= 0
	})
	return found
}

// awaitPolls returns when the worker has asked about updates that many more times.
func (w *world) awaitPolls(n int) {
	w.t.Helper()
	before := len(w.calls("DescribeUpdate"))
	eventually(w.t, "the worker to poll", func() bool { return len(w.calls("DescribeUpdate")) >= before+n })
}

// awaitStep returns a running step of the status query once it passes the test.
func (w *world) awaitStep(workflowID string, test func(*api.Step) bool) (found *api.Step) {
	w.t.Helper()
	eventually(w.t, "the status to show a step", func() bool {
		status := w.query(workflowID)
		require.NotEqual(w.t, api.Finished, status.Phase, status.Message)
		for _, step := range status.Steps {
			if step.State == api.StepRunning && test(step) {
				found = step
			}
		}
		return found != nil
	})
	return found
}

// requireOn asks the real API server for its version and its kubelets'.
func (w *world) requireOn(version string) {
	w.t.Helper()
	client := w.kube()
	server, err := client.Discovery().ServerVersion()
	require.NoError(w.t, err)
	require.Contains(w.t, server.GitVersion, "v"+version+".")
	nodes, err := client.CoreV1().Nodes().List(w.ctx, metav1.ListOptions{})
	require.NoError(w.t, err)
	require.NotEmpty(w.t, nodes.Items)
	for _, node := range nodes.Items {
		require.Contains(w.t, node.Status.NodeInfo.KubeletVersion, "v"+version+".", node.Name)
	}
}

func (w *world) addon(name string) *types.Addon {
	w.t.Helper()
	out, err := w.eks.DescribeAddon(w.ctx, &eks.DescribeAddonInput{ClusterName: &w.name, AddonName: &name})
	require.NoError(w.t, err)
	return out.Addon
}

func lasting(d time.Duration) *scenario.Duration { return &scenario.Duration{Duration: d} }
