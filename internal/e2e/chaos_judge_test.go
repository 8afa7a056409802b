package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

// point is a kind of write in one step, with the cluster's name taken out.
type point struct {
	Step, Verb string
	// Kind is an AWS service or, if Kube is set, a type of resource.
	Kind string
	Kube bool
	// Read is the step's last read from AWS before it, and Reads how many like that came earlier.
	Read  string
	Reads int
}

func (p point) String() string { return fmt.Sprintf("%s: %s %s", p.Step, p.Verb, p.Kind) }

// act is something that took effect.
type act struct {
	name       string
	start, end time.Time
}

// evidence is what the sandbox saw of one run.
type evidence struct {
	points []point
	acts   []act
	// effects are what must not happen twice.
	effects []string
}

const anyCluster = "CLUSTER"

var stepPattern = regexp.MustCompile(`\(step: (.*)\)$`)

// repeatable writes set a value, or carry a token that EC2 does honour. The end state shows whether they did harm.
var repeatable = regexp.MustCompile(`Tag|^UpdateAutoScalingGroup$|Processes$|^CreateLaunchTemplateVersion$`)

func (w *world) anonymous(text string) string { return strings.ReplaceAll(text, w.name, anyCluster) }

func (w *world) stepOf(userAgent string) string {
	match := stepPattern.FindStringSubmatch(userAgent)
	require.NotNil(w.t, match, "no step in %q", userAgent)
	return w.anonymous(match[1])
}

func (w *world) evidenceSince(began time.Time) (e evidence) {
	note := func(p point) {
		if !slices.ContainsFunc(e.points, func(known point) bool { return known.String() == p.String() }) {
			e.points = append(e.points, p)
		}
	}
	reads := map[string][]string{}
	for _, call := range records[journal.Call](w, journal.CallsFile, w.name) {
		if call.Time.Before(began) || call.Principal != w.user.ARN || call.Service == "sts" {
			continue
		}
		p := point{Step: w.stepOf(call.UserAgent), Verb: call.Operation, Kind: call.Service}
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
			e.acts = append(e.acts, act{call.Operation + " " + call.Resource, call.Time, call.Time})
			if !repeatable.MatchString(call.Operation) {
				e.effects = append(e.effects, p.String())
			}
		}
	}
	for _, request := range records[journal.KubeRequest](w, journal.KubeFile, w.name) {
		// With no status, its sender died first, and it may have taken effect.
		if request.Write && (request.Status/100 == 2 || request.Status == 0) && !request.Time.Before(began) {
			note(point{Step: w.stepOf(request.UserAgent), Verb: request.Method, Kind: request.WritesTo, Kube: true})
			e.acts = append(e.acts, act{request.Method + " " + request.Path, request.Time, request.Time})
		}
	}
	running := map[string]time.Time{}
	for _, event := range records[journal.Event](w, journal.EventsFile, w.name) {
		name := event.Operation + " " + event.Resource
		switch {
		case event.Time.Before(began):
		case event.Phase == journal.Started:
			running[name] = event.Time
		default:
			e.acts = append(e.acts, act{name, cmp.Or(running[name], event.Time), event.Time})
			e.effects = append(e.effects,
				strings.Join([]string{event.Operation, event.Version, string(event.Phase)}, " "))
			delete(running, name)
		}
	}
	require.Empty(w.t, running, "the run ended before these did")
	slices.Sort(e.effects)
	return e
}

func (e evidence) checkOrder(w *world, chain []string) {
	w.t.Helper()
	var last act
	for _, pattern := range chain {
		matcher := regexp.MustCompile(pattern)
		acts := slices.DeleteFunc(slices.Clone(e.acts), func(a act) bool { return !matcher.MatchString(a.name) })
		if !assert.NotEmpty(w.t, acts, "nothing like %s happened", pattern) {
			continue
		}
		first := slices.MinFunc(acts, func(a, b act) int { return a.start.Compare(b.start) })
		assert.True(w.t, first.start.After(last.end), "%s began before %s was over", first.name, last.name)
		last = slices.MaxFunc(acts, func(a, b act) int { return a.end.Compare(b.end) })
	}
}

// incidental is what differs between any two clusters: times, IDs, keys and addresses.
var incidental = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b(i|vol|eni|` +
	`sg|lt|vpc|a)-[0-9a-z]{8,17}\b|127\.0\.0\.1:\d+|LS0t[\w+/=]+|/id/\w+`)

// state describes the cluster, as AWS and Kubernetes have it, in sorted lines.
func (w *world) state() (lines []string) {
	w.t.Helper()
	note := func(values ...any) {
		lines = append(lines, incidental.ReplaceAllString(w.anonymous(string(must(json.Marshal(values))(w))), "*"))
	}
	for _, id := range w.left(w.name) {
		kind, _, _ := strings.Cut(id, "-")
		note("in AWS", kind)
	}
	if w.exists() {
		w.noteEKS(note)
		w.noteKubernetes(note)
	}
	slices.Sort(lines)
	return lines
}

func (w *world) noteEKS(note func(...any)) {
	ctx, name := w.ctx, &w.name
	note(must(w.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: name}))(w).Cluster)
	for _, id := range must(w.eks.ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: name}))(w).Nodegroups {
		note(must(w.eks.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: name, NodegroupName: &id}))(
			w).Nodegroup)
	}
	for _, id := range must(w.eks.ListAddons(ctx, &eks.ListAddonsInput{ClusterName: name}))(w).Addons {
		note(w.addon(id))
	}
	for _, id := range must(w.eks.ListFargateProfiles(ctx, &eks.ListFargateProfilesInput{ClusterName: name}))(
		w).FargateProfileNames {
		note(must(w.eks.DescribeFargateProfile(ctx,
			&eks.DescribeFargateProfileInput{ClusterName: name, FargateProfileName: &id}))(w).FargateProfile)
	}
	for _, id := range must(w.eks.ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: name}))(
		w).AccessEntries {
		note(must(w.eks.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: name, PrincipalArn: &id}))(
			w).AccessEntry,
			must(w.eks.ListAssociatedAccessPolicies(ctx,
				&eks.ListAssociatedAccessPoliciesInput{ClusterName: name, PrincipalArn: &id}))(
				w).AssociatedAccessPolicies)
	}
	note(must(w.eks.ListPodIdentityAssociations(ctx, &eks.ListPodIdentityAssociationsInput{ClusterName: name}))(
		w).Associations)
	if len(w.nodes(map[string]string{"sandbox.eksflow.io/group": w.name + "-own"})) > 0 {
		group := w.scalingGroup(w.name + "-own")
		versions := must(ec2.NewFromConfig(otherAWSUser()).DescribeLaunchTemplateVersions(ctx,
			&ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: group.LaunchTemplate.LaunchTemplateId}))(w)
		note("self-managed", group.MinSize, group.DesiredCapacity, group.MaxSize, group.Tags, group.SuspendedProcesses,
			group.LaunchTemplate.Version, len(versions.LaunchTemplateVersions))
	}
}

func (w *world) noteKubernetes(note func(...any)) {
	client := w.kube()
	ctx := w.ctx
	all := metav1.ListOptions{}
	note("server", must(client.Discovery().ServerVersion())(w).GitVersion)
	for _, node := range w.nodes(nil) {
		note("node", node.Labels["eks.amazonaws.com/nodegroup"], node.Status.NodeInfo.KubeletVersion,
			node.Spec.Unschedulable, marksOn(node))
	}
	for _, d := range must(client.AppsV1().Deployments("").List(ctx, all))(w).Items {
		note("deployment", d.Namespace, d.Name, d.Labels, d.Annotations["owner"],
			d.Spec.Template.Spec.Containers[0].Image, d.Spec.Replicas, d.Status.AvailableReplicas)
	}
	for _, service := range must(client.CoreV1().Services("").List(ctx, all))(w).Items {
		if service.Name != "kubernetes" { // Its port is the API server's, which is any that was free.
			note("service", service.Namespace, service.Name, service.Spec.Ports)
		}
	}
	for _, config := range must(client.CoreV1().ConfigMaps("").List(ctx, all))(w).Items {
		if slices.Contains([]string{"aws-auth", "settings", "old"}, config.Name) ||
			strings.HasPrefix(config.Name, "eksflow") {
			note("configmap", config.Namespace, config.Name, config.Labels, config.Data)
		}
	}
	// A killed attempt leaves a failed revision, but none may be left pending and none may complete twice.
	revisions := decoded[[]struct{ Status, Description string }](w.helm("history", "-n", "shop", "web", "-o",
		"json").exits(0))
	note("release", revisions[len(revisions)-1].Status)
	for _, revision := range revisions {
		if strings.HasSuffix(revision.Description, " complete") {
			note("a revision was completed")
		} else if strings.HasPrefix(revision.Status, "pending") {
			note("a revision is pending")
		}
	}
}
