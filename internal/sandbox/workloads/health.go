package workloads

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/nodes"
)

// ErrUnready means that an add-on has too few ready replicas.
var ErrUnready = errors.New("the add-on does not have the desired number of replicas")

// rollout is the state of a Deployment or DaemonSet.
type rollout struct {
	name     string
	healthy  bool
	complete bool
	broken   bool
}

func deploymentRollout(d *appsv1.Deployment) rollout {
	s, want := d.Status, *d.Spec.Replicas
	return rollout{
		name:    "Deployment " + d.Namespace + "/" + d.Name,
		healthy: s.ReadyReplicas >= want,
		complete: s.ObservedGeneration == d.Generation && s.Replicas == want && s.UpdatedReplicas == want &&
			s.AvailableReplicas == want,
		broken: nodes.HasBrokenImage(d.Spec.Template.Spec),
	}
}

func daemonSetRollout(d *appsv1.DaemonSet) rollout {
	s, want := d.Status, d.Status.DesiredNumberScheduled
	return rollout{
		name:     "DaemonSet " + d.Namespace + "/" + d.Name,
		healthy:  s.NumberReady >= want,
		complete: s.ObservedGeneration == d.Generation && s.UpdatedNumberScheduled == want && s.NumberAvailable == want,
		broken:   nodes.HasBrokenImage(d.Spec.Template.Spec),
	}
}

func (c Cluster) addonRollout(ctx context.Context, addon string) (rollout, error) {
	s, apps := layoutOf(addon), c.client.AppsV1()
	if s.Kind == "DaemonSet" {
		d, err := apps.DaemonSets(metav1.NamespaceSystem).Get(ctx, s.Workload, metav1.GetOptions{})
		if err != nil {
			return rollout{}, err
		}
		return daemonSetRollout(d), nil
	}
	d, err := apps.Deployments(metav1.NamespaceSystem).Get(ctx, s.Workload, metav1.GetOptions{})
	if err != nil {
		return rollout{}, err
	}
	return deploymentRollout(d), nil
}

// IsAddonHealthy reports whether all of an add-on's replicas are ready.
func (c Cluster) IsAddonHealthy(ctx context.Context, addon string) (bool, error) {
	state, err := c.addonRollout(ctx, addon)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return state.healthy && !state.broken, err
}

// WaitForAddon waits for an add-on's rollout, unless there is no node to roll out to.
func (c Cluster) WaitForAddon(ctx context.Context, addon string) error {
	hasNodes, err := c.hasNodes(ctx)
	if err != nil {
		return err
	}
	waitingSince := time.Now()
	return poll(ctx, time.Minute, func() (bool, error) {
		state, err := c.addonRollout(ctx, addon)
		if err != nil || state.complete && !state.broken {
			return err == nil, err
		}
		pods, err := c.client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": layoutOf(addon).App}}
		switch {
		case countPods(pods.Items, metav1.NamespaceSystem, selector, corev1.PodScheduled, corev1.ConditionFalse) == 0:
			waitingSince = time.Now()
		case !hasNodes && time.Since(waitingSince) > 500*time.Millisecond: // long enough for Fargate to replace them
			return true, nil
		}
		return state.broken || time.Since(waitingSince) > 10*time.Second, ErrUnready
	})
}

// hasNodes reports whether the default scheduler has a Ready node. Fargate nodes do not count.
func (c Cluster) hasNodes(ctx context.Context) (bool, error) {
	list, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: nodes.ComputeType + "!=fargate"})
	return err == nil && slices.ContainsFunc(list.Items, nodes.IsReady), err
}

// WaitForRollouts waits until the Deployments and DaemonSets of a namespace have rolled out and its
// PodDisruptionBudgets have counted their pods. An empty namespace means all. It does not wait for pods that can never
// run: those with broken images, those that crash and those that cannot be scheduled.
func (c Cluster) WaitForRollouts(ctx context.Context, namespace string, timeout time.Duration) error {
	return poll(ctx, timeout, func() (bool, error) {
		err := c.checkRollouts(ctx, namespace)
		return err == nil, err
	})
}

func (c Cluster) checkRollouts(ctx context.Context, namespace string) error {
	deployments, err := c.client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	daemonSets, err := c.client.AppsV1().DaemonSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	pods, err := c.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	anyNode, err := c.hasNodes(ctx)
	if err != nil {
		return err
	}
	anyNode = anyNode || nodes.IsFargateEnabled(ctx, c.client)
	none := func(namespace string, selector *metav1.LabelSelector, kind corev1.PodConditionType) bool {
		return countPods(pods.Items, namespace, selector, kind, corev1.ConditionFalse) == 0
	}
	var states []rollout
	for i := range deployments.Items {
		d := &deployments.Items[i]
		if anyNode && none(d.Namespace, d.Spec.Selector, corev1.PodScheduled) &&
			none(d.Namespace, d.Spec.Selector, corev1.ContainersReady) {
			states = append(states, deploymentRollout(d))
		}
	}
	for i := range daemonSets.Items {
		if d := &daemonSets.Items[i]; none(d.Namespace, d.Spec.Selector, corev1.ContainersReady) {
			states = append(states, daemonSetRollout(d))
		}
	}
	for _, state := range states {
		if !state.complete && !state.broken {
			return fmt.Errorf("%s has not rolled out", state.name)
		}
	}
	return c.checkPDBsCounted(ctx, namespace, pods.Items)
}

func (c Cluster) checkPDBsCounted(ctx context.Context, namespace string, pods []corev1.Pod) error {
	budgets, err := c.client.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, b := range budgets.Items {
		if condition := meta.FindStatusCondition(b.Status.Conditions, "DisruptionAllowed"); condition != nil &&
			condition.Reason == "SyncFailed" {
			continue
		}
		ready := countPods(pods, b.Namespace, b.Spec.Selector, corev1.PodReady, corev1.ConditionTrue)
		if b.Status.ObservedGeneration != b.Generation || b.Status.CurrentHealthy != ready {
			return fmt.Errorf("PodDisruptionBudget %s/%s has not counted its pods", b.Namespace, b.Name)
		}
	}
	return nil
}

// countPods returns how many of the selected pods have a condition.
func countPods(
	pods []corev1.Pod, namespace string, selector *metav1.LabelSelector, kind corev1.PodConditionType,
	status corev1.ConditionStatus,
) (n int32) {
	selects, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return 0 // the API server has validated it
	}
	for i := range pods {
		pod := &pods[i]
		has := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == kind && c.Status == status
		})
		if has && pod.Namespace == namespace && selects.Matches(labels.Set(pod.Labels)) {
			n++
		}
	}
	return n
}

// WaitForSystemNamespace waits until kube-system exists.
func (c Cluster) WaitForSystemNamespace(ctx context.Context) error {
	return poll(ctx, time.Minute, func() (bool, error) {
		_, err := c.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		return err == nil, err
	})
}

// WaitForControllerManager waits until the controller manager is running. It serves no health endpoint here, so the
// probe is a PodDisruptionBudget that selects nothing.
func (c Cluster) WaitForControllerManager(ctx context.Context) error {
	budgets := c.client.PolicyV1().PodDisruptionBudgets(corev1.NamespaceNodeLease)
	probe, err := budgets.Create(ctx,
		&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{GenerateName: "sandbox-probe-"}},
		metav1.CreateOptions{})
	if err != nil {
		return err
	}
	err = poll(ctx, time.Minute, func() (bool, error) {
		seen, err := budgets.Get(ctx, probe.Name, metav1.GetOptions{})
		if err == nil && seen.Status.ObservedGeneration == 0 {
			err = errors.New("the controller manager is not running")
		}
		return err == nil, err
	})
	return errors.Join(err, budgets.Delete(ctx, probe.Name, metav1.DeleteOptions{}))
}
