package preflight

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func fromYAML[T any](t *testing.T, source string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(source, "\t", " ")), &value), source)
	return value
}

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fixture is a cluster and a plan. Initially node group web has node w1 in zone a and w2 in zone b, and is rolled.
type fixture struct {
	t          *testing.T
	scope      plan.PreflightScope
	nodes      map[string]*corev1.Node
	pods       []*corev1.Pod
	volumes    []*corev1.PersistentVolume
	groups     map[string]api.NodeGroup
	pools      []nodePool
	profiles   []api.FargateProfile
	templates  map[workload]controllerSummary
	controller map[string]*metav1.OwnerReference
}

func newFixture(t *testing.T) *fixture {
	s := &fixture{
		t: t, scope: plan.PreflightScope{From: 33, To: 34, Groups: []string{"web"}}, nodes: map[string]*corev1.Node{},
		groups: map[string]api.NodeGroup{}, templates: map[workload]controllerSummary{},
		controller: map[string]*metav1.OwnerReference{},
	}
	s.group("web", "labels: {tier: web}")
	s.node("w1", "a", kube.NodeGroupLabel+": web, tier: web")
	s.node("w2", "b", kube.NodeGroupLabel+": web, tier: web")
	return s
}

// groupWith returns a group of two x86 nodes in zones a and b, unless the fields say otherwise.
func (s *fixture) groupWith(name, fields string) api.NodeGroup {
	base := fromYAML[api.NodeGroup](s.t, `{subnets: [subnet-a, subnet-b], amiType: AL2023_x86_64_STANDARD,
		instanceTypes: [m7i.large], scalingConfig: {minSize: 0, desiredSize: 2, maxSize: 5}, name: `+name+`}`)
	return plan.Overlay(base, fromYAML[api.NodeGroup](s.t, "{name: "+name+", "+fields+"}"))
}

func (s *fixture) group(name, fields string) { s.groups[name] = s.groupWith(name, fields) }

// replace makes the plan an apply that replaces web with web-2.
func (s *fixture) replace(fields string) {
	s.prune()
	successor := s.groupWith("web-2", fields)
	successor.Labels = s.groups["web"].Labels
	s.scope.After.Created = []plan.NewNodeGroup{{NodeGroup: successor, Replaces: "web"}}
}

func (s *fixture) prune() {
	s.scope = plan.PreflightScope{
		From: 33, To: 33, Retired: []string{"web"}, After: plan.ComputeChanges{Leaving: []string{"web"}},
	}
}

func (s *fixture) configure(fields string, squeeze plan.CapacityReduction) {
	config := plan.ConfigAfter(s.groups["web"].NodeConfig, fromYAML[api.NodeConfig](s.t, "{"+fields+"}"))
	squeeze.Group, squeeze.Taints = "web", config.Taints
	s.scope = plan.PreflightScope{From: 33, To: 33, Reduced: []plan.CapacityReduction{squeeze}}
	s.scope.After.Configured = map[string]api.NodeConfig{"web": config}
}

func (s *fixture) node(name, zone, labels string) *corev1.Node {
	n := fromYAML[corev1.Node](s.t, fmt.Sprintf(`{metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s,
		topology.kubernetes.io/zone: %s, kubernetes.io/arch: amd64, node.kubernetes.io/instance-type: m7i.large, %s}},
		status: {nodeInfo: {kubeletVersion: v1.33.1}, conditions: [{type: Ready, status: "True"}]}}`, name,
		zone, labels))
	n.CreationTimestamp = metav1.NewTime(noon.Add(-24 * time.Hour))
	s.nodes[name] = &n
	return &n
}

// label sets disk=fast on some nodes, under a field manager, some time after each node's creation.
func (s *fixture) label(manager string, after time.Duration, nodes ...string) {
	for _, name := range nodes {
		n := s.nodes[name]
		n.Labels["disk"] = "fast"
		n.ManagedFields = append(n.ManagedFields, fromYAML[metav1.ManagedFieldsEntry](s.t, fmt.Sprintf(
			`{manager: %s, time: %q, fieldsV1: {"f:metadata": {"f:labels": {"f:disk": {}}}}}`,
			manager, n.CreationTimestamp.Add(after).Format(time.RFC3339))))
	}
}

func (s *fixture) pod(node, fields string) *corev1.Pod {
	p := fromYAML[corev1.Pod](s.t, fmt.Sprintf(`{metadata: {name: db-%d, namespace: shop, labels: {app: db},
		ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: "1", controller: true}]},
		status: {phase: Running, conditions: [{type: Ready, status: "True"}]}, spec: {nodeName: %s, %s}}`, len(s.pods),
		node, fields))
	s.pods = append(s.pods, &p)
	return &p
}

// claim makes a volume, and returns the field by which a pod mounts it.
func (s *fixture) claim(name, fields string) string {
	s.volumes = append(s.volumes, new(fromYAML[corev1.PersistentVolume](s.t,
		fmt.Sprintf(`{metadata: {name: pv-%[1]s}, spec: {claimRef: {namespace: shop, name: %[1]s}, %s}}`,
			name, fields))))
	return fmt.Sprintf("volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]", name)
}

func volumeOn(key, value string) string {
	return fmt.Sprintf("nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, "+
		"values: [%s]}]}]}}", key, value)
}

func (s *fixture) zonal(zone string) string {
	return s.claim("in-"+zone, volumeOn("topology.ebs.csi.aws.com/zone", zone))
}

func affinity(terms ...string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[{matchExpressions: [" +
		strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}"
}

func (s *fixture) pool(fields string) {
	s.pools = append(s.pools, fromYAML[nodePool](s.t, "{metadata: {name: general}, "+fields+"}"))
}

func (s *fixture) read() *podSummaries {
	nodes := map[string]*node{}
	for name, n := range s.nodes {
		nodes[name] = nodeOf(n)
	}
	markReplaced(nodes, s.scope)
	reader := newPodSummaries(nodes, s.scope)
	for _, p := range s.pods {
		reader.add(p)
	}
	return reader
}

func (s *fixture) placement() []api.Finding {
	reader := s.read()
	p := &scheduler{
		compute: compute{
			scope: s.scope, now: noon, nodes: reader.nodes, groups: s.groups, pools: s.pools,
			zones: map[string]string{"subnet-a": "a", "subnet-b": "b", "subnet-c": "c"},
		},
		pods: podsToSchedule(reader.pods), controllers: s.templates,
		profiles: func() ([]api.FargateProfile, error) { return s.profiles, nil },
		readOwner: func(ref api.ObjectRef) (kube.PodOwner, error) {
			return kube.PodOwner{Controller: s.controller[ref.Name]}, nil
		},
	}
	p.completeConstraints(s.volumes)
	findings, err := p.check()
	require.NoError(s.t, err)
	return findings
}

type fixtureTest struct {
	set  func(*fixture)
	want expected
}

func assumes(text string) expected { return expected{api.SeverityOutOfScope, text} }

func runPlacementTests(t *testing.T, tests map[string]fixtureTest) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			test.set(s)
			findings := s.placement()
			if test.want.severity != api.SeverityOutOfScope {
				requireFindings(t, findings, test.want)
				return
			}
			require.Len(t, findings, 1)
			require.Equal(t, api.SeverityOutOfScope, findings[0].Severity)
			require.Contains(t, findings[0].Message, test.want.text)
		})
	}
}

const (
	fastDisk  = "nodeSelector: {disk: fast}"
	byName    = "nodeSelector: {" + kube.NodeGroupLabel + ": web}"
	dedicated = "taints: [{key: dedicated, value: db, effect: NO_SCHEDULE}]"
)

func TestPodsOfARolledGroupMustFitItsNewNodes(t *testing.T) {
	runPlacementTests(t, map[string]fixtureTest{
		"no constraint": {func(s *fixture) { s.pod("w1", "") }, passes},
		"the group's label": {func(s *fixture) {
			s.pod("w1", "nodeSelector: {tier: web, kubernetes.io/os: linux}")
		}, passes},
		"the group's name": {func(s *fixture) { s.pod("w1", byName) }, passes},
		"a volume's zone":  {func(s *fixture) { s.pod("w2", s.zonal("b")) }, passes},
		"the node's name": {func(s *fixture) {
			s.pod("w1", "nodeSelector: {kubernetes.io/hostname: w1}")
		}, blocks("new nodes have new names")},
		"a local volume": {func(s *fixture) {
			s.pod("w1", s.claim("l", volumeOn(corev1.LabelHostname, "w1")))
		}, blocks("volume pv-l")},
		"an unknown label": {func(s *fixture) {
			s.pod("w1", affinity("{key: gpu, operator: Exists}"))
		}, blocks("node affinity gpu exists")},
		"the second term": {func(s *fixture) {
			s.pod("w1", affinity("{key: gpu, operator: Exists}", "{key: tier, operator: Exists}"))
		}, passes},
		"already Pending": {func(s *fixture) { s.pod("w1", fastDisk).Status.Phase = corev1.PodPending }, passes},
		"a DaemonSet's pod": {func(s *fixture) {
			s.pod("w1", fastDisk).OwnerReferences[0].Kind = "DaemonSet"
		}, passes},
		"a group that stays": {func(s *fixture) { s.pod("w1", fastDisk); s.scope.Groups = []string{"other"} }, passes},
		"a forced group": {func(s *fixture) {
			s.scope.Groups, s.scope.Forced = nil, []string{"web"}
			s.pod("w1", fastDisk)
			s.pod("w2", fastDisk)
		}, blocks("the same applies to 1 more pod")},
		"a template that names the node": {func(s *fixture) {
			s.pod("w1", "")
			s.templates[workload{"StatefulSet", "shop", "db"}] = controllerSummary{nodeName: "w1"}
		}, blocks("which its template names")},
		"a group of one node, and a volume": {func(s *fixture) {
			delete(s.nodes, "w2")
			s.group("web", "scalingConfig: {desiredSize: 1}")
			s.pod("w1", s.zonal("a"))
		}, passes},
		"a label by hand on every node": {func(s *fixture) {
			s.label("kubectl-label", time.Hour, "w1", "w2")
			s.pod("w1", fastDisk)
		}, blocks("StatefulSet shop/db: pod db-0 must leave node w1, and has nowhere to go: " +
			"node group web will not match its node selector disk=fast")},
		"a script's label on one node": {func(s *fixture) {
			s.label("OpenAPI-Generator", time.Hour, "w1")
			s.pod("w1", fastDisk)
		}, blocks("set by hand")},
		"a controller's label on every node": {func(s *fixture) {
			s.label("nfd-master", time.Minute, "w1", "w2")
			s.pod("w1", fastDisk)
		}, assumes("label disk")},
		"a controller's label that a new node has yet to get": {func(s *fixture) {
			s.label("nfd-master", time.Minute, "w1")
			s.nodes["w2"].CreationTimestamp = metav1.NewTime(noon.Add(-time.Minute))
			s.pod("w1", fastDisk)
		}, assumes("label disk")},
		"a controller's label on one instance type": {func(s *fixture) {
			s.label("nfd-master", time.Minute, "w1")
			s.nodes["w1"].Labels[corev1.LabelInstanceTypeStable] = "m7id.large"
			s.pod("w1", fastDisk)
		}, assumes("label disk")},
		"a DaemonSet that runs kubectl": {func(s *fixture) {
			s.label("kubectl-label", time.Hour, "w1", "w2")
			s.pod("w1", fastDisk)
			s.pod("w1", `containers: [{name: c, command: [kubectl, label, node, $(NODE), `+
				`disk=fast]}]`).OwnerReferences[0].Kind = "DaemonSet"
		}, assumes("label disk")},
		"kubectl as each node comes up": {func(s *fixture) {
			s.nodes["w2"].CreationTimestamp = metav1.NewTime(noon.Add(-time.Hour))
			s.label("kubectl-label", time.Minute, "w1", "w2")
			s.pod("w1", fastDisk)
		}, assumes("label disk")},
		"a taint by hand": {func(s *fixture) {
			for _, n := range s.nodes {
				n.Spec.Taints = []corev1.Taint{{Key: "old", Effect: corev1.TaintEffectNoSchedule}}
			}
			s.pod("w1", "")
		}, passes},
		"a taint that the group has gained": {func(s *fixture) {
			s.group("web", dedicated)
			s.pod("w1", "")
		}, blocks("dedicated=db:NoSchedule")},
		"a tolerated taint": {func(s *fixture) {
			s.group("web", dedicated)
			s.pod("w1", "tolerations: [{key: dedicated, operator: Exists}]")
		}, passes},
		"a label by hand on a node that stays": {func(s *fixture) {
			s.node("own", "a", "disk: fast")
			s.pod("w1", fastDisk)
		}, passes},
		"a node that stays, but is cordoned": {func(s *fixture) {
			s.node("own", "a", "disk: fast").Spec.Unschedulable = true
			s.pod("w1", fastDisk)
		}, blocks("nowhere to go")},
		"a self-managed group's user data": {func(s *fixture) {
			s.node("own", "a", "disk: fast")
			s.scope.Groups = []string{"asg"}
			s.scope.Nodes = []string{"own"}
			s.scope.ScalingGroups = map[string][]string{"asg": {"own"}}
			s.pod("own", fastDisk+", "+s.zonal("a"))
		}, assumes("Auto Scaling group asg")},
		"an operator's object names the workload": {func(s *fixture) {
			s.pod("w1", fastDisk).OwnerReferences[0] = metav1.OwnerReference{
				APIVersion: "core.strimzi.io/v1", Kind: "StrimziPodSet", Name: "set", Controller: new(true),
			}
			s.controller["set"] = &metav1.OwnerReference{
				APIVersion: "kafka.strimzi.io/v1", Kind: "Kafka", Name: "events",
			}
		}, blocks("Kafka shop/events: ")},
	})
}

func TestPodsOfAReplacedGroupMustFitItsReplacement(t *testing.T) {
	autoscaler := func(s *fixture) {
		s.templates[workload{"Deployment", "kube-system", "ca"}] = controllerSummary{autoscaler: true}
	}
	const empty, single = "scalingConfig: {desiredSize: 0}", "scalingConfig: {desiredSize: 1}"
	runPlacementTests(t, map[string]fixtureTest{
		"the group's label": {func(s *fixture) { s.replace(""); s.pod("w1", "nodeSelector: {tier: web}") }, passes},
		"the group's name": {func(s *fixture) {
			s.replace("")
			s.pod("w1", byName)
		}, blocks("a replacement has a new name")},
		"size zero": {func(s *fixture) {
			s.replace(empty)
			s.pod("w1", "")
		}, blocks("web-2 will have size zero")},
		"size zero, autoscaled": {func(s *fixture) { s.replace(empty); autoscaler(s); s.pod("w1", "") }, passes},
		"size zero, and the autoscaler's own pod": {func(s *fixture) {
			s.replace(empty)
			s.templates[workload{"StatefulSet", "shop", "db"}] = controllerSummary{autoscaler: true}
			s.pod("w1", "")
		}, blocks("size zero")},
		"the volume's zone": {func(s *fixture) {
			s.replace("subnets: [subnet-b, subnet-c]")
			s.pod("w2", s.zonal("b"))
		}, passes},
		"another zone": {func(s *fixture) {
			s.replace("subnets: [subnet-a]")
			s.pod("w2", s.zonal("b"))
		}, blocks("subnet in the volume's zone")},
		"one node, one zone": {func(s *fixture) {
			s.replace(single)
			s.pod("w2", s.zonal("b"))
		}, warns("may have none there")},
		"one node, two zones": {func(s *fixture) {
			s.replace(single)
			s.pod("w1", s.zonal("a"))
			s.pod("w2", s.zonal("b"))
		}, blocks("will have 1 node for pods that need zones a, b")},
		"an in-tree volume's zone label": {func(s *fixture) {
			s.replace("subnets: [subnet-a]")
			s.pod("w2", s.claim("old", ""))
			s.volumes[0].Labels = map[string]string{corev1.LabelFailureDomainBetaZone: "b"}
		}, blocks("volume pv-old")},
		"another architecture": {func(s *fixture) {
			s.replace("amiType: AL2023_ARM_64_STANDARD")
			s.pod("w1", "nodeSelector: {kubernetes.io/arch: amd64}")
		}, blocks("kubernetes.io/arch=amd64")},
		"another instance type": {func(s *fixture) {
			s.replace("instanceTypes: [m7i.xlarge]")
			s.pod("w1", "nodeSelector: {node.kubernetes.io/instance-type: m7i.large}")
		}, blocks("instance-type=m7i.large")},
		"spot in place of on-demand": {func(s *fixture) {
			s.replace("capacityType: SPOT")
			s.pod("w1", "nodeSelector: {eks.amazonaws.com/capacityType: ON_DEMAND}")
		}, blocks("ON_DEMAND")},
		"user data that the new group lacks": {func(s *fixture) {
			s.group("web", "launchTemplate: {id: lt-1}")
			s.label("kubelet", 0, "w1", "w2")
			s.replace("")
			s.pod("w1", fastDisk)
		}, blocks("disk=fast")},
		"an AL2 successor": {func(s *fixture) {
			s.replace("")
			s.scope.Retired, s.scope.Groups = nil, []string{"web"}
			s.pod("w1", byName)
		}, blocks("node group web-2 will not match")},
		"the last group": {func(s *fixture) { s.prune(); s.pod("w1", "") }, blocks("no other node will be left")},
		"a workload that is pruned first": {func(s *fixture) {
			s.prune()
			s.scope.EarlierSteps = []plan.EarlierStep{{Deletes: []string{"StatefulSet shop/db"}}}
			s.pod("w1", "")
		}, passes},
		"a group that the apply creates": {func(s *fixture) {
			s.prune()
			s.scope.After.Created = []plan.NewNodeGroup{{NodeGroup: s.groupWith("front", "labels: {tier: web}")}}
			s.pod("w1", "nodeSelector: {tier: web}")
		}, passes},
		"a created group without the label": {func(s *fixture) {
			s.prune()
			s.scope.After.Created = []plan.NewNodeGroup{{NodeGroup: s.groupWith("front", "")}}
			s.pod("w1", "nodeSelector: {tier: web}")
		}, blocks("tier=web")},
		"a group that the apply labels": {func(s *fixture) {
			s.prune()
			s.group("other", "scalingConfig: {desiredSize: 1}")
			s.node("o1", "a", kube.NodeGroupLabel+": other")
			s.scope.After.Configured = map[string]api.NodeConfig{
				"other": s.groupWith("other", "labels: {tier: web}, "+single).NodeConfig,
			}
			s.pod("w1", "nodeSelector: {tier: web}")
		}, passes},
	})
}

func TestNodePoolsAndFargateProfilesTakeThePodsThatTheyCanRun(t *testing.T) {
	onPool := func(pool, pod string) func(*fixture) {
		return func(s *fixture) {
			s.prune()
			s.pool(pool)
			s.pod("w1", pod)
		}
	}
	requires := func(requirement string) string {
		return "spec: {template: {spec: {requirements: [" + requirement + "]}}}"
	}
	const cpus = "{key: karpenter.k8s.aws/instance-cpu, operator: %s, values: [%q]}"
	profile := func(s *fixture, name, selector string) {
		s.profiles = append(s.profiles,
			fromYAML[api.FargateProfile](s.t, "{name: "+name+", selectors: ["+selector+"]}"))
	}
	onDeletedProfile := func(s *fixture) {
		clear(s.nodes)
		clear(s.groups)
		s.node("f1", "a", computeTypeKey+": fargate")
		s.scope = plan.PreflightScope{From: 33, To: 33, DeletedProfiles: []string{"old"}}
		s.pod("f1", "").Labels[kube.FargateProfileLabel] = "old"
	}
	runPlacementTests(t, map[string]fixtureTest{
		"a pool with no node": {
			onPool("", "nodeSelector: {karpenter.sh/capacity-type: spot, kubernetes.io/arch: arm64}"), passes,
		},
		"a template's label":       {onPool("spec: {template: {metadata: {labels: {disk: fast}}}}", fastDisk), passes},
		"a label that it may give": {onPool(requires("{key: disk, operator: Exists}"), fastDisk), passes},
		"a label unknown to it":    {onPool("", fastDisk), blocks("NodePool general will not match")},
		"a value ruled out": {
			onPool(requires("{key: disk, operator: NotIn, values: [fast]}"), fastDisk), blocks("disk=fast"),
		},
		"ranges that meet": {
			onPool(requires(fmt.Sprintf(cpus, "Lt", "17")), affinity(fmt.Sprintf(cpus, "Gt", "8"))), passes,
		},
		"ranges that do not": {
			onPool(requires(fmt.Sprintf(cpus, "Lt", "9")), affinity(fmt.Sprintf(cpus, "Gt", "8"))), blocks("affinity"),
		},
		"a pool's taint": {
			onPool("spec: {template: {spec: {taints: [{key: gpu, effect: NoSchedule}]}}}", ""), blocks("taint gpu"),
		},
		"a limit of zero": {onPool("spec: {limits: {cpu: 0}}", ""), blocks("cpu limit of zero")},
		"a pool that is not Ready": {
			onPool(`status: {conditions: [{type: Ready, status: "False"}]}`, ""), blocks("is not Ready"),
		},
		"Auto Mode": {
			onPool("spec: {template: {spec: {nodeClassRef: {group: eks.amazonaws.com}}}}",
				"nodeSelector: {"+computeTypeKey+": auto}"), passes,
		},
		"a pool in other zones": {func(s *fixture) {
			onPool(requires("{key: topology.kubernetes.io/zone, operator: In, values: [b, c]}"), s.zonal("a"))(s)
		}, blocks("volume pv-in-a")},
		"a pool whose nodes stay": {func(s *fixture) {
			s.node("k1", "a", "karpenter.sh/nodepool: general")
			s.scope.NodeKinds = []plan.NodeKind{plan.KarpenterNode}
			s.scope.NonDriftingPools = []string{"general"}
			s.pod("k1", "nodeSelector: {kubernetes.io/hostname: k1}")
		}, passes},
		"a profile's pattern": {func(s *fixture) {
			s.prune()
			profile(s, "all", `{namespace: "sh*", labels: {app: "d?"}}`)
			s.pod("w1", "")
		}, passes},
		"a profile, and a volume": {func(s *fixture) {
			s.prune()
			profile(s, "all", "{namespace: shop}")
			s.pod("w1", s.zonal("a"))
		}, blocks("Fargate profile all cannot attach")},
		"the last profile": {onDeletedProfile, blocks("no other node will be left")},
		"a replaced profile": {func(s *fixture) {
			onDeletedProfile(s)
			profile(s, "new", "{namespace: shop}")
		}, passes},
		"a narrower profile": {func(s *fixture) {
			onDeletedProfile(s)
			profile(s, "new", "{namespace: other}")
		}, blocks("nowhere")},
		"from Fargate to a node": {func(s *fixture) {
			onDeletedProfile(s)
			s.node("own", "a", "")
		}, passes},
	})
}

func TestPodsOfAShrunkOrTaintedGroupNeedAnotherPlace(t *testing.T) {
	const evicting = "taints: [{key: gpu, effect: NO_EXECUTE}]"
	with := func(config string, removes int, pod string) func(*fixture) {
		return func(s *fixture) {
			s.configure(config, plan.CapacityReduction{RemovedNodes: removes})
			s.pod("w1", pod)
		}
	}
	runPlacementTests(t, map[string]fixtureTest{
		"a node is left":         {with("scalingConfig: {desiredSize: 1}", 1, byName), passes},
		"none is left":           {with("scalingConfig: {desiredSize: 0}", 2, ""), blocks("size zero")},
		"NoExecute":              {with(evicting, 0, ""), blocks("must leave node w1")},
		"NoExecute, tolerated":   {with(evicting, 0, "tolerations: [{key: gpu, operator: Exists}]"), passes},
		"NoSchedule":             {with(dedicated, 0, ""), warns("keeps running, but could not be scheduled again")},
		"a label is taken away":  {with("labels: {}", 0, "nodeSelector: {tier: web}"), warns("tier=web")},
		"a label that none uses": {with("labels: {}", 0, ""), passes},
	})
}

func TestBudgetThatAShrinkOrATaintWouldBreakIsFound(t *testing.T) {
	for name, test := range map[string]struct {
		config           string
		removes, allowed int
		podsOn           []string
		want             expected
	}{
		"within the budget": {"scalingConfig: {desiredSize: 1}", 1, 1, []string{"w1", "w2"}, passes},
		"it spares no pod":  {"scalingConfig: {desiredSize: 1}", 1, 0, []string{"w1"}, blocks("may remove 1 pod")},
		"it depends on the node": {
			"scalingConfig: {desiredSize: 1}", 1, 1, []string{"w1", "w1", "w2"}, warns("may remove 2 pods"),
		},
		"every node goes": {
			"scalingConfig: {desiredSize: 0}", 2, 1, []string{"w1", "w2"}, blocks("removes 2 pods"),
		},
		"NoExecute": {
			"taints: [{key: gpu, effect: NO_EXECUTE}]", 0, 1, []string{"w1", "w2"}, blocks("removes 2 pods"),
		},
		"NoSchedule": {dedicated, 0, 0, []string{"w1", "w2"}, passes},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			s.configure(test.config, plan.CapacityReduction{RemovedNodes: test.removes})
			for _, node := range test.podsOn {
				s.pod(node, "")
			}
			b := fromYAML[policyv1.PodDisruptionBudget](t, fmt.Sprintf(`{metadata: {namespace: shop, name: db},
				spec: {selector: {matchLabels: {app: db}}}, status: {disruptionsAllowed: %d}}`, test.allowed))
			reader := s.read()
			requireFindings(t, checkBypassedBudget(budgetOf(&b), s.scope.Reduced, reader.nodes, reader.pods), test.want)
		})
	}
}

func TestDataOnAReplacedNodeBlocksAndTheNodesOwnFilesDoNot(t *testing.T) {
	mounts := func(path, mount string) string {
		return "volumes: [{name: v, hostPath: {path: " + path +
			"}}], containers: [{name: c, volumeMounts: [{name: v, mountPath: /v, " + mount + "}]}]"
	}
	local := func(node string) string { return "local: {path: /mnt/a}, " + volumeOn(corev1.LabelHostname, node) }
	asDaemon := func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" }
	for name, test := range map[string]fixtureTest{
		"a local volume": {func(s *fixture) {
			s.pod("w1", s.claim("a", local("w1")))
		}, blocks("PersistentVolume pv-a: it is a local volume")},
		"one that is not mounted": {func(s *fixture) { s.claim("a", local("w1")) }, blocks("claim shop/a")},
		"one on a node that stays": {func(s *fixture) {
			s.node("own", "a", "")
			s.pod("own", s.claim("a", local("own")))
		}, passes},
		"one on a labelled node": {func(s *fixture) {
			s.claim("a", "local: {path: /mnt/a}, "+volumeOn("tier", "web"))
		}, blocks("pv-a")},
		"a pinned CSI volume": {func(s *fixture) {
			s.claim("a", volumeOn("topology.topolvm.io/node", "w1"))
		}, blocks("pinned")},
		"a hostPath volume": {func(s *fixture) {
			s.pod("w1", s.claim("a", "hostPath: {path: /tmp/data}"))
		}, blocks("hostPath volume")},
		"a claim on the node's log": {func(s *fixture) {
			s.pod("w1", s.claim("a", "hostPath: {path: /var/log}"))
		}, passes},
		"a DaemonSet's claim": {func(s *fixture) {
			asDaemon(s.pod("w1", s.claim("a", "hostPath: {path: /data}")))
		}, passes},
		"an EBS volume": {func(s *fixture) { s.pod("w1", s.zonal("a")) }, passes},
		"a written folder": {func(s *fixture) {
			s.pod("w1", mounts("/data", ""))
			s.pod("w2", mounts("/data", ""))
		}, blocks("hostPath /data")},
		"Kafka's data": {func(s *fixture) {
			s.pod("w1", mounts("/mnt/kafka-logs", ""))
		}, blocks("kafka-logs")},
		"a read-only folder":   {func(s *fixture) { s.pod("w1", mounts("/data", "readOnly: true")) }, passes},
		"logs":                 {func(s *fixture) { s.pod("w1", mounts("/opt/app/logs/", "")) }, passes},
		"a socket":             {func(s *fixture) { s.pod("w1", mounts("/opt/agent/api.sock", "")) }, passes},
		"a DaemonSet's folder": {func(s *fixture) { asDaemon(s.pod("w1", mounts("/data", ""))) }, passes},
		"a bare pod": {func(s *fixture) {
			s.pod("w1", "").OwnerReferences = nil
		}, blocks("Pod shop/db-0")},
		"an Airflow task": {func(s *fixture) {
			p := s.pod("w1", "restartPolicy: Never")
			p.OwnerReferences, p.Labels["airflow_version"] = nil, "2.10.5"
		}, passes},
		"a bare pod that runs once": {func(s *fixture) {
			s.pod("w1", "restartPolicy: Never").OwnerReferences = nil
		}, blocks("Pod shop/db-0")},
		"a pod's scratch volume": {func(s *fixture) {
			s.claim("db-0-v", local("w1"))
			s.pod("w1", "volumes: [{name: v, ephemeral: {}}]")
		}, passes},
		"the S3 driver's pod": {func(s *fixture) {
			p := s.pod("w1", "")
			p.OwnerReferences = nil
			p.Labels["s3.csi.aws.com/mountpoint-version"] = "1"
		}, passes},
		"a bare pod that a taint ends": {func(s *fixture) {
			s.configure("taints: [{key: gpu, effect: NO_EXECUTE}]", plan.CapacityReduction{})
			s.pod("w1", mounts("/data", "")).OwnerReferences = nil
		}, blocks("Pod shop/db-0")},
		"a bare pod on Fargate, in an upgrade": {func(s *fixture) {
			s.node("f1", "a", computeTypeKey+": fargate")
			s.scope.NodeKinds = []plan.NodeKind{plan.FargateNode}
			s.pod("f1", "").OwnerReferences = nil
		}, passes},
		"a bare pod of a deleted profile": {func(s *fixture) {
			s.node("f1", "a", computeTypeKey+": fargate")
			s.scope = plan.PreflightScope{From: 33, To: 33, DeletedProfiles: []string{"old"}}
			p := s.pod("f1", "")
			p.OwnerReferences, p.Labels[kube.FargateProfileLabel] = nil, "old"
		}, blocks("Pod shop/db-0")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			test.set(s)
			requireFindings(t, checkDataLoss(s.read().loss, s.volumes), test.want)
		})
	}
}

func TestEachFolderOfAPodNeedsItsOwnWaiver(t *testing.T) {
	s := newFixture(t)
	s.pod("w1", "volumes: [{name: a, hostPath: {path: /data}}, {name: b, hostPath: {path: /wal}}], "+
		"containers: [{name: c, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]}]")
	requireFindings(t, checkDataLoss(s.read().loss, nil), blocks("hostPath /data"), blocks("hostPath /wal"))
}

func TestStorageThatReplicatesOnNodesIsListedAsNotChecked(t *testing.T) {
	s := newFixture(t)
	s.claim("a", "csi: {driver: driver.longhorn.io}")
	s.claim("b", "csi: {driver: driver.longhorn.io}")
	findings := checkDataLoss(s.read().loss, s.volumes)
	require.Len(t, findings, 1)
	require.Equal(t, api.SeverityOutOfScope, findings[0].Severity)
	require.Equal(t, "CSIDriver driver.longhorn.io", findings[0].Object)
}

func TestOnlyARelatedEarlierStepDowngradesABlocker(t *testing.T) {
	for _, test := range []struct {
		finding, changes string
		fixes            bool
	}{
		{"placement:Deployment shop/web", "Deployment shop/web", true},
		{"placement:Deployment shop/web", "Deployment shop/other", false},
		{"placement:Deployment shop/web", "NodePool general", true},
		{"disruption-budget:PodDisruptionBudget shop/web", "Deployment shop/web", true},
		{"disruption-budget:PodDisruptionBudget shop/web", "release karpenter/karpenter,Job karpenter/hook", false},
		{"disruption-budget:PodDisruptionBudget shop/web", "Job ops/prepare", true},
		{"removed-api:release shop/old", "release shop/old", true},
		{"removed-api:release shop/old", "release shop/other", false},
		{"webhook:ValidatingWebhookConfiguration policy", "Deployment policy/backend", true},
		{"data-loss:hostPath /data", "Deployment shop/web", false},
		{"subnet-addresses:subnet subnet-1", "Job ops/prepare", false},
	} {
		check, object, _ := strings.Cut(test.finding, ":")
		step := plan.EarlierStep{Title: "Apply it", Changes: strings.Split(test.changes, ",")}
		got := report([]api.Finding{testFinding(check, api.SeverityBlocker, object, "it is broken")}, nil, step)[0]
		require.Equal(t, test.fixes, !got.IsBlocking(), test)
		require.Equal(t, test.fixes, got.MayBeFixedBy == "Apply it", test)
		require.Equal(t, test.finding, got.Waiver)
	}
}
