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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

// Cluster is what the controllers know of the cluster that they serve.
type Cluster struct {
	Name, Account, Region string
	Client                kubernetes.Interface
	Dynamic               dynamic.Interface
	Moto                  awsapi.Moto
	Events                *journal.Writer[journal.Event]
	Targets               *targets.Registry
	// Delay is how long a controller waits after seeing a deletion.
	Delay func() time.Duration
	// HasCapability says whether EKS itself runs the controllers of a capability type, such as ARGOCD.
	HasCapability func(kind string) bool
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
	podsOf := func(name string) (pods []*corev1.Pod) {
		for _, candidate := range seen.from(name) {
			if pod := c.runningPod(ctx, candidate); pod != nil {
				pods = append(pods, pod)
			}
		}
		return pods
	}
	runs := func(name string) func() bool {
		return func() bool {
			return slices.ContainsFunc(seen.from(name), func(pod types.NamespacedName) bool {
				return c.runningPod(ctx, pod) != nil
			})
		}
	}
	managedOrRuns := func(capability, name string) func() bool {
		return func() bool { return c.HasCapability(capability) || runs(name)() }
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
	start(balancerPod, quick, runs(balancerPod), newBalancers(c, controllerKinds).passWithBindings)
	start("in-tree", quick, func() bool { return seen.has(classicDemand) }, newBalancers(c, classicKinds).pass)
	start(volumePod, quick, func() bool { return seen.has(storageDemand) && runs(volumePod)() }, newVolumes(c).pass)
	// Karpenter may remove the nodes of the CoreDNS that it needs to find EC2.
	karpenterWorks := func() bool {
		return slices.ContainsFunc(podsOf(karpenterPod), func(pod *corev1.Pod) bool {
			return pod.Spec.DNSPolicy != corev1.DNSClusterFirst || runs(coreDNSPod)()
		})
	}
	start(karpenterPod, quick, karpenterWorks, newKarpenter(c).pass)
	start(argoPod, slow, managedOrRuns("ARGOCD", argoPod), newGitOps(c, argo).pass)
	start(argoSetPod, slow, managedOrRuns("ARGOCD", argoSetPod), newAppSets(c).pass)
	start(fluxPod, slow, runs(fluxPod), newGitOps(c, flux).pass)
	start(fluxOperatorPod, slow, runs(fluxOperatorPod), newGitOps(c, fluxOperator).pass)
	start(rdsPod, slow, managedOrRuns("ACK", rdsPod), newACK(c, dbInstances).pass)
	start(s3Pod, slow, managedOrRuns("ACK", s3Pod), newACK(c, buckets).pass)
	dns := newExternalDNS(c, func() []*corev1.Pod { return podsOf(dnsPod) })
	start(dnsPod, quick, func() bool { return seen.has(dnsPod) }, dns.pass)
}

func (c Cluster) record(operation, resource string) {
	c.Events.Append(journal.Event{Time: time.Now(), Cluster: c.Name, Operation: operation, Resource: resource, Phase: journal.Successful})
}

// ownedTag is the key of the tag that says "owned".
func (c Cluster) ownedTag() string { return "kubernetes.io/cluster/" + c.Name }
