package preflight

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/workflows/api"
)

// errNeedsLogin is returned in place of a Kubernetes client until the run has granted itself access.
var errNeedsLogin = errors.New("the run has no access to Kubernetes yet")

// unfinishedPods is the field selector for pods that have not terminated.
const unfinishedPods = "status.phase!=Succeeded,status.phase!=Failed"

// clusterState reads the cluster for one attempt. Each list that checks share is read at most once, and only if a
// check asks for it. Checks must not modify the results.
type clusterState struct {
	Request
	kube            func() (*kube.Client, error)
	nodes           func() (map[string]*node, error)
	podSummaries    func() (*podSummaries, error)
	deployments     func() (map[workload]controllerSummary, error)
	statefulSets    func() (map[workload]controllerSummary, error)
	daemonSets      func() (map[workload]controllerSummary, error)
	releases        map[helm.Storage]func() ([]storedRevision, error)
	budgets         func() ([]budget, error)
	volumes         func() ([]*corev1.PersistentVolume, error)
	nodePools       func() ([]nodePool, error)
	nodeClasses     func() ([]nodeClass, error)
	fargateProfiles func() ([]api.FargateProfile, error)

	// healthView is given the nodes, pods and workloads as they are listed, so that the health check does not list them
	// again.
	healthView *health.View
	refresh    *insightsRefresh
}

func newClusterState(ctx context.Context, request Request) *clusterState {
	s := &clusterState{Request: request}
	s.refresh = &insightsRefresh{eks: request.Cluster.AWS, cluster: request.Cluster.Name, since: request.StartedAt}
	s.refresh.begun = request.begunRefresh()
	s.healthView = health.NewView(s.readPodOwner)
	s.kube = sync.OnceValues(func() (*kube.Client, error) {
		if s.Scope.NeedsLogin {
			return nil, errNeedsLogin
		}
		return s.Cluster.Kube(ctx)
	})
	s.nodes = listOnce(ctx, s, s.listNodes)
	s.podSummaries = listOnce(ctx, s, s.listPods)
	s.deployments = listOnce(ctx, s, s.listDeployments)
	s.statefulSets = listOnce(ctx, s, s.listStatefulSets)
	s.daemonSets = listOnce(ctx, s, s.listDaemonSets)
	s.releases = map[helm.Storage]func() ([]storedRevision, error){
		helm.InSecrets:    listOnce(ctx, s, s.listReleases(helm.InSecrets)),
		helm.InConfigMaps: listOnce(ctx, s, s.listReleases(helm.InConfigMaps)),
	}
	s.budgets = listOnce(ctx, s, listBudgets)
	s.volumes = listOnce(ctx, s, listClaimedVolumes)
	s.nodePools = listOnce(ctx, s, listNodePools)
	s.nodeClasses = listOnce(ctx, s, s.listNodeClasses)
	s.fargateProfiles = sync.OnceValues(func() ([]api.FargateProfile, error) { return s.listFargateProfiles(ctx) })
	return s
}

// listOnce returns a function that connects to Kubernetes and calls list the first time, and then repeats the result.
func listOnce[T any](
	ctx context.Context, s *clusterState, list func(context.Context, *kube.Client) (T, error),
) func() (T, error) {
	return sync.OnceValues(func() (none T, err error) {
		client, err := s.kube()
		if err != nil {
			return none, err
		}
		return list(ctx, client)
	})
}

// pods returns the pods that have not terminated.
func (s *clusterState) pods() ([]pod, error) {
	summaries, err := s.podSummaries()
	if summaries == nil {
		return nil, err
	}
	return summaries.pods, err
}

// controllers returns the Deployments and StatefulSets.
func (s *clusterState) controllers() (map[workload]controllerSummary, error) {
	deployments, err := s.deployments()
	if err != nil {
		return nil, err
	}
	statefulSets, err := s.statefulSets()
	all := maps.Clone(deployments)
	maps.Copy(all, statefulSets)
	return all, err
}

func (s *clusterState) listNodes(ctx context.Context, client *kube.Client) (map[string]*node, error) {
	nodes := map[string]*node{}
	err := client.EachNode(ctx, nil, func(n *corev1.Node) {
		s.healthView.Add(n)
		nodes[n.Name] = nodeOf(n)
	})
	markReplaced(nodes, s.Scope)
	return nodes, err
}

func (s *clusterState) listPods(ctx context.Context, client *kube.Client) (*podSummaries, error) {
	nodes, err := s.nodes()
	if err != nil {
		return nil, err
	}
	summaries := newPodSummaries(nodes, s.Scope)
	options := metav1.ListOptions{FieldSelector: unfinishedPods}
	err = kube.Each(ctx, client.Typed().CoreV1().Pods("").List, options, func(p *corev1.Pod) {
		s.healthView.Add(p)
		summaries.add(p)
	})
	return summaries, err
}

func (s *clusterState) listDeployments(
	ctx context.Context, client *kube.Client,
) (map[workload]controllerSummary, error) {
	all := map[workload]controllerSummary{}
	err := kube.Each(ctx, client.Typed().AppsV1().Deployments("").List, metav1.ListOptions{},
		func(d *appsv1.Deployment) {
			s.healthView.Add(d)
			id := workload{"Deployment", d.Namespace, d.Name}
			all[id] = summarizeController(d, d.Spec.Template, d.Spec.Replicas, d.Status.ReadyReplicas)
		})
	return all, err
}

func (s *clusterState) listStatefulSets(
	ctx context.Context, client *kube.Client,
) (map[workload]controllerSummary, error) {
	all := map[workload]controllerSummary{}
	err := kube.Each(ctx, client.Typed().AppsV1().StatefulSets("").List, metav1.ListOptions{},
		func(set *appsv1.StatefulSet) {
			s.healthView.Add(set)
			id := workload{"StatefulSet", set.Namespace, set.Name}
			all[id] = summarizeController(set, set.Spec.Template, set.Spec.Replicas, set.Status.ReadyReplicas)
		})
	return all, err
}

func (s *clusterState) listDaemonSets(
	ctx context.Context, client *kube.Client,
) (map[workload]controllerSummary, error) {
	all := map[workload]controllerSummary{}
	err := kube.Each(ctx, client.Typed().AppsV1().DaemonSets("").List, metav1.ListOptions{},
		func(set *appsv1.DaemonSet) {
			s.healthView.Add(set)
			id := workload{"DaemonSet", set.Namespace, set.Name}
			all[id] = summarizeController(set, set.Spec.Template, nil, set.Status.NumberReady)
		})
	return all, err
}

func listBudgets(ctx context.Context, client *kube.Client) ([]budget, error) {
	var budgets []budget
	list := client.Typed().PolicyV1().PodDisruptionBudgets("").List
	err := kube.Each(ctx, list, metav1.ListOptions{}, func(b *policyv1.PodDisruptionBudget) {
		budgets = append(budgets, budgetOf(b))
	})
	return budgets, err
}

func listClaimedVolumes(ctx context.Context, client *kube.Client) ([]*corev1.PersistentVolume, error) {
	var volumes []*corev1.PersistentVolume
	list := client.Typed().CoreV1().PersistentVolumes().List
	err := kube.Each(ctx, list, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		if pv.Spec.ClaimRef != nil {
			pv.ManagedFields = nil
			pv.Annotations = nil
			volumes = append(volumes, pv)
		}
	})
	return volumes, err
}

// listNodePools first asks whether the API group is served, since RBAC denies a list before it can be "not found".
func listNodePools(ctx context.Context, client *kube.Client) ([]nodePool, error) {
	const group = "karpenter.sh"
	if served, err := client.ServesGroup(ctx, group); !served {
		return nil, err
	}
	return listCustomResources[nodePool](ctx, client, group, "nodepools")
}

// listNodeClasses returns the EC2NodeClasses. It makes no request if every NodePool is Auto Mode's.
func (s *clusterState) listNodeClasses(ctx context.Context, client *kube.Client) ([]nodeClass, error) {
	pools, err := s.nodePools()
	if err != nil || !slices.ContainsFunc(pools, func(p nodePool) bool { return !p.isAutoMode() }) {
		return nil, err
	}
	return listCustomResources[nodeClass](ctx, client, "karpenter.k8s.aws", "ec2nodeclasses")
}

// listCustomResources decodes the objects of a v1 resource. It returns none if the cluster does not serve it.
func listCustomResources[T any](ctx context.Context, client *kube.Client, group, resource string) ([]T, error) {
	var all []T
	var decodeErr error
	err := client.EachOfResource(ctx, schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource},
		func(object *kube.Object) {
			var typed T
			decodeErr = cmp.Or(decodeErr, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
			all = append(all, typed)
		})
	return all, cmp.Or(kube.IgnoreNotFound(err), decodeErr)
}

// listFargateProfiles returns the usable profiles, under their names in EKS.
func (s *clusterState) listFargateProfiles(ctx context.Context) ([]api.FargateProfile, error) {
	described, err := s.Cluster.AWS.FargateProfiles(ctx, s.Cluster.Name)
	var profiles []api.FargateProfile
	for _, profile := range described {
		if observed := observe.FargateProfileOf(profile); observed.IsUsable() {
			observed.Spec.Name = observed.ID
			profiles = append(profiles, observed.Spec)
		}
	}
	return profiles, err
}

func (s *clusterState) readPodOwner(ctx context.Context, ref api.ObjectRef) (kube.PodOwner, error) {
	client, err := s.kube()
	if err != nil {
		return kube.PodOwner{}, err
	}
	return client.ReadPodOwner(ctx, ref)
}
