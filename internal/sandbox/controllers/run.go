// Package controllers simulates the in-cluster controllers that own AWS resources or recreate objects. Each works only
// while its pod runs, so a teardown in the wrong order leaks or hangs as it would on EKS.
package controllers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

// Cluster describes the cluster that the controllers run in.
type Cluster struct {
	Name, Account, Region string
	Client                kubernetes.Interface
	Dynamic               dynamic.Interface
	Moto                  awsapi.Moto
	Events                *journal.Writer[journal.Event]
	Targets               *targets.Registry
	Images                *images.Store
	// Network is set if the cluster has a VPC of its own. Other clusters use moto's default VPC.
	Network Network
	// Delay returns how long a controller waits after seeing a deletion.
	Delay func() time.Duration
	// HasCapability reports whether EKS itself runs the controllers of a capability type, such as ARGOCD.
	HasCapability func(kind string) bool
	// Version returns the cluster's current minor version.
	Version func() string
	// NodeTemplate returns the default node of a minor version.
	NodeTemplate func(version string) nodes.Template
}

// Run runs the controllers until ctx ends. Their state lives in this process, so a control plane restart only makes
// some reconciles fail.
func (c Cluster) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	triggers := watchTriggers(ctx, &tasks, c.Client)
	podsOf := func(name string) (pods []*corev1.Pod) {
		for _, candidate := range triggers.objectsFor(name) {
			if pod := c.getRunningPod(ctx, candidate); pod != nil {
				pods = append(pods, pod)
			}
		}
		return pods
	}
	runs := func(name string) func() bool {
		return func() bool {
			return slices.ContainsFunc(triggers.objectsFor(name), func(pod types.NamespacedName) bool {
				return c.getRunningPod(ctx, pod) != nil
			})
		}
	}
	managedOrRuns := func(capability, name string) func() bool {
		return func() bool { return c.HasCapability(capability) || runs(name)() }
	}
	start := func(name string, period time.Duration, active func() bool, reconcile func(context.Context) error) {
		tasks.Go(func() {
			last := ""
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if !active() {
					return
				}
				// The next reconcile retries, so log a persistent failure only once.
				if err := reconcile(ctx); err != nil && ctx.Err() == nil && err.Error() != last {
					last = err.Error()
					slog.Warn("a simulated controller will try again", "cluster", c.Name, "controller",
						name, "error", err)
				}
			}, period)
		})
	}
	const quick, slow = 250 * time.Millisecond, 500 * time.Millisecond
	start(balancerPod, quick, runs(balancerPod), newLoadBalancerController(c, controllerKinds).reconcileWithBindings)
	start("in-tree", quick, func() bool {
		return triggers.has(classicServiceTrigger)
	}, newLoadBalancerController(c, classicKinds).reconcile)
	start(volumePod, quick, func() bool {
		return triggers.has(storageTrigger) && runs(volumePod)()
	}, newVolumeProvisioner(c).reconcile)
	// Karpenter needs CoreDNS to resolve EC2's endpoint, and may itself remove the nodes that CoreDNS runs on.
	karpenterWorks := func() bool {
		return slices.ContainsFunc(podsOf(karpenterPod), func(pod *corev1.Pod) bool {
			return pod.Spec.DNSPolicy != corev1.DNSClusterFirst || runs(coreDNSPod)()
		})
	}
	start(karpenterPod, quick, karpenterWorks, newKarpenter(c).reconcile)
	start(argoPod, slow, managedOrRuns("ARGOCD", argoPod), newGitOps(c, argo).reconcile)
	start(argoSetPod, slow, managedOrRuns("ARGOCD", argoSetPod), newApplicationSetController(c).reconcile)
	start(fluxPod, slow, runs(fluxPod), newGitOps(c, flux).reconcile)
	start(fluxOperatorPod, slow, runs(fluxOperatorPod), newGitOps(c, fluxOperator).reconcile)
	start(rdsPod, slow, managedOrRuns("ACK", rdsPod), newACK(c, dbInstances).reconcile)
	start(s3Pod, slow, managedOrRuns("ACK", s3Pod), newACK(c, buckets).reconcile)
	dns := newExternalDNS(c, func() []*corev1.Pod { return podsOf(dnsPod) })
	start(dnsPod, quick, func() bool { return triggers.has(dnsPod) }, dns.reconcile)
}

func (c Cluster) recordEvent(operation, resource string) {
	c.Events.Append(journal.Event{
		Time: time.Now(), Cluster: c.Name, Operation: operation, Resource: resource, Phase: journal.Successful,
	})
}

// ownedTag returns the key of the tag whose value "owned" marks the cluster's resources.
func (c Cluster) ownedTag() string { return "kubernetes.io/cluster/" + c.Name }
