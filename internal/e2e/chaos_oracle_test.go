package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

// writePoint is a kind of write in one step. The cluster's name is masked.
type writePoint struct {
	Step, Verb string
	// Kind is an AWS service or, if Kube is set, a type of resource.
	Kind string
	Kube bool
	// Read is the step's last AWS read before the write. Reads is the number of earlier reads of that operation.
	Read  string
	Reads int
	// Skip is how many such writes come before it.
	Skip int
}

func (p writePoint) String() string {
	name := fmt.Sprintf("%s: %s %s", p.Step, p.Verb, p.Kind)
	if p.Skip > 0 {
		name += fmt.Sprint(" ", p.Skip+1)
	}
	return name
}

// laterWrites has, for the writes that a roll of four nodes repeats, how many come before one after its canary.
var laterWrites = map[string]int{
	"LaunchInstances autoscaling": 1, "POST pods/eviction": 3, "TerminateInstanceInAutoScalingGroup autoscaling": 2,
}

// withLaterWrites adds the points in a self-managed roll's second wave, since the first write of each kind is for the
// canary.
func withLaterWrites(points []writePoint) []writePoint {
	for _, p := range points {
		if p.Skip = laterWrites[p.Verb+" "+p.Kind]; p.Skip > 0 && strings.Contains(p.Step, "Auto Scaling group") {
			p.Read = ""
			points = append(points, p)
		}
	}
	return points
}

// timedAction is a write or an operation that took effect.
type timedAction struct {
	name       string
	start, end time.Time
}

// runJournal is what the sandbox recorded of one run.
type runJournal struct {
	points  []writePoint
	actions []timedAction
	// effects are what must not happen twice.
	effects []string
}

// These stand for what differs between two lifecycles.
const (
	anyCluster = "CLUSTER"
	anyAccount = "ACCOUNT"
	anyEnding  = "..."
)

// volatileEnding matches the ID that ends the name of an OIDC provider's step, and the hash that ends a role's.
var volatileEnding = regexp.MustCompile(`/id/\w+$|-[0-9a-f]{8}$`)

var stepPattern = regexp.MustCompile(`\(step: (.*)\)$`)

// idempotentWrites matches writes that set a value, or carry a token that EC2 honours. They may repeat, and the final
// state shows whether they did harm.
var idempotentWrites = regexp.MustCompile(`Tag|^UpdateAutoScalingGroup$|Processes$|^CreateLaunchTemplateVersion$|` +
	`^(Create|Delete)NatGateway$|^(Create|Associate)RouteTable$|^Modify(Vpc|Subnet)Attribute$|` +
	`^(Attach|Put)RolePolicy$`)

func (h *harness) maskNames(text string) string {
	return strings.NewReplacer(h.name, anyCluster, h.account, anyAccount).Replace(text)
}

func (h *harness) stepOf(userAgent string) string {
	match := stepPattern.FindStringSubmatch(userAgent)
	require.NotNil(h.t, match, "no step in %q", userAgent)
	return volatileEnding.ReplaceAllString(h.maskNames(match[1]), anyEnding)
}

func (h *harness) journalSince(began time.Time) (e runJournal) {
	note := func(p writePoint) {
		if !slices.ContainsFunc(e.points, func(known writePoint) bool { return known.String() == p.String() }) {
			e.points = append(e.points, p)
		}
	}
	reads := map[string][]string{}
	for _, call := range readJournal[journal.Call](h, journal.CallsFile, h.name) {
		if call.Time.Before(began) || call.Principal != h.user.ARN || call.Service == "sts" {
			continue
		}
		p := writePoint{Step: h.stepOf(call.UserAgent), Verb: call.Operation, Kind: call.Service}
		earlier := reads[p.Step]
		if !call.Write {
			reads[p.Step] = append(earlier, call.Operation)
			continue
		}
		if len(earlier) > 0 {
			p.Read = earlier[len(earlier)-1]
			p.Reads = len(slices.DeleteFunc(slices.Clone(earlier), func(read string) bool {
				return read != p.Read
			})) - 1
		}
		if call.Status/100 == 2 {
			note(p)
			e.actions = append(e.actions, timedAction{call.Operation + " " + call.Resource, call.Time, call.Time})
			if !idempotentWrites.MatchString(call.Operation) {
				e.effects = append(e.effects, p.String())
			}
		}
	}
	for _, request := range readJournal[journal.KubeRequest](h, journal.KubeFile, h.name) {
		// A request with no status lost its sender, and may have taken effect.
		if request.Write && (request.Status/100 == 2 || request.Status == 0) && !request.Time.Before(began) {
			note(writePoint{
				Step: h.stepOf(request.UserAgent), Verb: request.Method, Kind: request.WritesTo, Kube: true,
			})
			e.actions = append(e.actions, timedAction{request.Method + " " + request.Path, request.Time, request.Time})
		}
	}
	running := map[string]time.Time{}
	for _, event := range readJournal[journal.Event](h, journal.EventsFile, h.name) {
		name := event.Operation + " " + event.Resource
		switch {
		case event.Time.Before(began):
		case event.Phase == journal.Started:
			running[name] = event.Time
		default:
			e.actions = append(e.actions, timedAction{name, cmp.Or(running[name], event.Time), event.Time})
			e.effects = append(e.effects,
				strings.Join([]string{event.Operation, event.Version, string(event.Phase)}, " "))
			delete(running, name)
		}
	}
	require.Empty(h.t, running, "the run ended before these did")
	slices.Sort(e.effects)
	return e
}

func (e runJournal) checkOrder(h *harness, chain []string) {
	h.t.Helper()
	var last timedAction
	for _, pattern := range chain {
		matcher := regexp.MustCompile(pattern)
		acts := slices.DeleteFunc(slices.Clone(e.actions), func(a timedAction) bool {
			return !matcher.MatchString(a.name)
		})
		if !assert.NotEmpty(h.t, acts, "nothing like %s happened", pattern) {
			continue
		}
		first := slices.MinFunc(acts, func(a, b timedAction) int { return a.start.Compare(b.start) })
		assert.True(h.t, first.start.After(last.end), "%s began before %s was over", first.name, last.name)
		last = slices.MaxFunc(acts, func(a, b timedAction) int { return a.end.Compare(b.end) })
	}
}

// checkNodePatchPrecedesEvictions checks that no pod leaves an EC2 node before a node is patched, as by a cordon.
// Nodes are drained in waves, so later patches and evictions alternate.
func (e runJournal) checkNodePatchPrecedesEvictions(t *testing.T) {
	t.Helper()
	firstPatch := slices.IndexFunc(e.actions, func(a timedAction) bool {
		return strings.HasPrefix(a.name, "PATCH /api/v1/nodes/")
	})
	require.GreaterOrEqual(t, firstPatch, 0, "no node was cordoned")
	for _, a := range e.actions {
		if strings.HasSuffix(a.name, "/eviction") && !strings.Contains(a.name, "/serverless/") {
			assert.True(t, a.start.After(e.actions[firstPatch].start), "%s came before any cordon", a.name)
		}
	}
}

// checkWaves checks that a node is launched before any is patched, that the canary ends before the other nodes are
// drained, and that each wave's evictions come before its terminations.
func (e runJournal) checkWaves(t *testing.T) {
	t.Helper()
	var order strings.Builder
	kinds := map[string]string{
		"^LaunchInstances": "L", "^PATCH /api/v1/nodes/": "P", "/default/pods/own-.*/eviction$": "E",
		"^TerminateInstanceInAutoScalingGroup": "T",
	}
	byTime := func(a, b timedAction) int { return a.start.Compare(b.start) }
	for _, a := range slices.SortedStableFunc(slices.Values(e.actions), byTime) {
		for pattern, letter := range kinds {
			if regexp.MustCompile(pattern).MatchString(a.name) {
				order.WriteString(letter)
			}
		}
	}
	assert.Regexp(t, `^L+[PL]*PE[PE]*T(P[PE]*T+)+P*$`, order.String(), "launches, patches, evictions and terminations")
}

// volatileValues matches what differs between any two clusters: times, IDs, keys and addresses.
var volatileValues = regexp.MustCompile(
	`\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b(i|vol|eni|` +
		`sg|lt|vpc|a)-[0-9a-z]{8,17}\b|127\.0\.0\.1:\d+|LS0t[\w+/=]+|/id/\w+|` +
		`eksflow-[0-9a-f]{40}|eksflow-backup-[0-9a-f]{10}`)

// snapshot describes the cluster, as AWS and Kubernetes have it, in sorted lines.
func (h *harness) snapshot() (lines []string) {
	h.t.Helper()
	note := func(values ...any) {
		lines = append(lines,
			volatileValues.ReplaceAllString(h.maskNames(string(must(json.Marshal(values))(h))), "*"))
	}
	for _, id := range h.taggedResources(h.name) {
		kind, _, _ := strings.Cut(id, "-")
		note("in AWS", kind)
	}
	if h.clusterExists() {
		h.snapshotEKS(note)
		h.snapshotKubernetes(note)
	}
	slices.Sort(lines)
	return lines
}

func (h *harness) snapshotEKS(note func(...any)) {
	ctx, name := h.ctx, &h.name
	note(h.cluster())
	for _, id := range h.nodeGroups() {
		note(h.nodeGroup(id))
	}
	for _, id := range must(h.eks.ListAddons(ctx, &eks.ListAddonsInput{ClusterName: name}))(h).Addons {
		note(h.addon(id))
	}
	profiles := must(h.eks.ListFargateProfiles(ctx, &eks.ListFargateProfilesInput{ClusterName: name}))(h)
	for _, id := range profiles.FargateProfileNames {
		in := &eks.DescribeFargateProfileInput{ClusterName: name, FargateProfileName: &id}
		note(must(h.eks.DescribeFargateProfile(ctx, in))(h).FargateProfile)
	}
	entries := must(h.eks.ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: name}))(h)
	for _, id := range entries.AccessEntries {
		entryIn := &eks.DescribeAccessEntryInput{ClusterName: name, PrincipalArn: &id}
		policiesIn := &eks.ListAssociatedAccessPoliciesInput{ClusterName: name, PrincipalArn: &id}
		note(must(h.eks.DescribeAccessEntry(ctx, entryIn))(h).AccessEntry,
			must(h.eks.ListAssociatedAccessPolicies(ctx, policiesIn))(h).AssociatedAccessPolicies)
	}
	identitiesIn := &eks.ListPodIdentityAssociationsInput{ClusterName: name}
	note(must(h.eks.ListPodIdentityAssociations(ctx, identitiesIn))(h).Associations)
	if len(h.nodes(map[string]string{"sandbox.eksflow.io/group": h.name + "-own"})) > 0 {
		group := h.scalingGroup(h.name + "-own")
		versions := must(ec2.NewFromConfig(otherUserConfig()).DescribeLaunchTemplateVersions(ctx,
			&ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: group.LaunchTemplate.LaunchTemplateId}))(h)
		note("self-managed", group.MinSize, group.DesiredCapacity, group.MaxSize, group.Tags, group.SuspendedProcesses,
			group.LaunchTemplate.Version, len(versions.LaunchTemplateVersions))
	}
}

func (h *harness) snapshotKubernetes(note func(...any)) {
	client := h.adminClient()
	ctx := h.ctx
	all := metav1.ListOptions{}
	note("server", must(client.Discovery().ServerVersion())(h).GitVersion)
	for _, node := range h.nodes(nil) {
		note("node", node.Labels["eks.amazonaws.com/nodegroup"], node.Status.NodeInfo.KubeletVersion,
			node.Spec.Unschedulable, marksOn(node))
	}
	for _, d := range must(client.AppsV1().Deployments("").List(ctx, all))(h).Items {
		note("deployment", d.Namespace, d.Name, d.Labels, d.Annotations["owner"],
			d.Spec.Template.Spec.Containers[0].Image, d.Spec.Replicas, d.Status.AvailableReplicas)
	}
	for _, service := range must(client.CoreV1().Services("").List(ctx, all))(h).Items {
		if service.Name != "kubernetes" { // Its port is the API server's, which is any that was free.
			note("service", service.Namespace, service.Name, service.Spec.Ports)
		}
	}
	for _, config := range must(client.CoreV1().ConfigMaps("").List(ctx, all))(h).Items {
		if slices.Contains([]string{"aws-auth", "settings", "old"}, config.Name) ||
			strings.HasPrefix(config.Name, "eksflow") {
			note("configmap", config.Namespace, config.Name, config.Labels, config.Data)
		}
	}
	if h.hooks != nil {
		note("hooks", h.hookJobs("backup"), h.hooks.received())
		note("moved release", h.chartHistory("agent"))
		note("pools", h.getField("", "nodepools,ec2nodeclasses", "{.items[*].spec} {.items[*].metadata.annotations}"))
	}
	// A killed attempt leaves a failed revision, but none may be left pending and none may complete twice.
	revisions := decodeStdout[[]struct{ Status, Description string }](h.helm("history", "-n", "shop", "web", "-o",
		"json").wantExit(0))
	note("release", revisions[len(revisions)-1].Status)
	for _, revision := range revisions {
		if strings.HasSuffix(revision.Description, " complete") {
			note("a revision was completed")
		} else if strings.HasPrefix(revision.Status, "pending") {
			note("a revision is pending")
		}
	}
}
