// Package controllers simulates the in-cluster controllers that own AWS
// resources or bring objects back. Each works only while its pod runs, so a
// teardown in the wrong order leaks or hangs as it would on EKS.
package controllers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
)

const nameLabel = "app.kubernetes.io/name"

// The values of nameLabel on the controllers' pods.
const (
	balancerPod  = "aws-load-balancer-controller"
	volumePod    = "aws-ebs-csi-driver"
	karpenterPod = "karpenter"
	argoPod      = "argocd-application-controller"
	fluxPod      = "kustomize-controller"
)

// Cluster is what the controllers know of the cluster that they serve.
type Cluster struct {
	Name, Account, Region string
	Client                kubernetes.Interface
	Dynamic               dynamic.Interface
	Moto                  awsapi.Moto
	Events                *journal.Writer[journal.Event]
	// Delay is how long a controller waits after seeing a deletion.
	Delay func() time.Duration
	// ManagedArgo says whether EKS runs Argo CD for the cluster.
	ManagedArgo func() bool
	// Version is the cluster's present minor.
	Version func() string
	// NodeTemplate describes a plain node of that minor.
	NodeTemplate func(version string) nodes.Template
}

// Run works until ctx ends. What the controllers remember lies in this
// process, so a restart of the control plane only makes some passes fail.
func (c Cluster) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	seen := watchDemand(ctx, &tasks, c.Client)
	runs := func(name string) func() bool {
		return func() bool { return seen.has(name) && c.podRuns(ctx, name) }
	}
	start := func(name string, period time.Duration, active func() bool, pass func(context.Context) error) {
		tasks.Go(func() {
			last := ""
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if !active() {
					return
				}
				// The next pass tries again, so a lasting failure is told once.
				if err := pass(ctx); err != nil && ctx.Err() == nil && err.Error() != last {
					last = err.Error()
					slog.Warn("a simulated controller will try again", "cluster", c.Name, "controller", name, "error", err)
				}
			}, period)
		})
	}
	const quick, slow = 250 * time.Millisecond, 500 * time.Millisecond
	start(balancerPod, quick, runs(balancerPod), newBalancers(c, controllerKinds).pass)
	start("in-tree", quick, func() bool { return seen.has(classicDemand) }, newBalancers(c, classicKinds).pass)
	start(volumePod, quick, func() bool { return seen.has(storageDemand) && runs(volumePod)() }, newVolumes(c).pass)
	start(karpenterPod, quick, runs(karpenterPod), newKarpenter(c).pass)
	start(argoPod, slow, func() bool { return c.ManagedArgo() || runs(argoPod)() }, newGitOps(c, argo).pass)
	start(fluxPod, slow, runs(fluxPod), newGitOps(c, flux).pass)
}

// podRuns asks the API server, so that no pass begins after the pod has gone.
func (c Cluster) podRuns(ctx context.Context, name string) bool {
	pods, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: nameLabel + "=" + name})
	return err == nil && slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		if !ready || pod.DeletionTimestamp != nil {
			return false
		}
		_, err := c.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		return err == nil
	})
}

func (c Cluster) record(operation, resource string) {
	c.Events.Append(journal.Event{Time: time.Now(), Cluster: c.Name, Operation: operation, Resource: resource, Phase: journal.Successful})
}

// ownedTag is the key of the tag that says "owned".
func (c Cluster) ownedTag() string { return "kubernetes.io/cluster/" + c.Name }
