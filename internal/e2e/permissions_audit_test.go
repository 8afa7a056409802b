package e2e_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// policyOfType maps each workflow type to its own policy. A lock makes no call, nor does a test's stub.
var policyOfType = map[string]string{
	api.UpgradeClusterType: "upgrade", api.RollbackClusterType: "upgrade",
	api.UpgradeFleetType: "upgrade", api.CheckClusterType: "upgrade",
	api.ApplyClusterType: "apply", api.ImportClusterType: "plan", api.ListClustersType: "plan",
	api.ReadVersionsType:    "plan",
	api.TeardownClusterType: "teardown", clusterLockType: "", "Other": "",
	// A timer makes no call. Its teardowns are runs of their own.
	api.ExpireClusterType: "",
	// A part's calls count as its run's.
	"ReplaceWaves": "", "DrainWaves": "",
	// Its policy is the worker's own, which checkCall grants to every call.
	protocol.NotificationType: "",
}

// attachedPolicies is the table in docs/permissions.md.
var attachedPolicies = map[string][]string{
	"plan": {"plan"}, "upgrade": {"plan", "upgrade"}, "apply": {"plan", "upgrade", "apply", "create"},
	"teardown": {"plan", "teardown", "create"},
}

// harnessName matches the name that is in each test's users, clusters and task queues.
var harnessName = regexp.MustCompile(`shop[0-9]+`)

// auditedRun is a run's kind and its time span.
type auditedRun struct {
	id, kind   string
	dryRun     bool
	start, end time.Time
}

func (r auditedRun) policy() string {
	if r.dryRun {
		return "plan"
	}
	return r.kind
}

// audit checks the workers' calls against deploy/iam and deploy/rbac.
type audit struct {
	// runs are by harness name.
	runs     map[string][]auditedRun
	policies map[string]iamPolicy
	rules    map[string][]namespacedRule
	// called has "POLICY ACTION" for each use of a policy.
	called map[string]bool
	// violations maps each violation to an example.
	violations map[string]string
}

func newAudit() (a *audit, err error) {
	a = &audit{
		runs: map[string][]auditedRun{}, rules: map[string][]namespacedRule{}, called: map[string]bool{},
		violations: map[string]string{},
	}
	if a.policies, err = iamPolicies(); err != nil {
		return nil, err
	}
	if a.rules["plan"], err = rbacRules("plan"); err != nil {
		return nil, err
	}
	a.rules["upgrade"], err = rbacRules("plan", "upgrade")
	return a, err
}

// auditPermissions runs after the tests. Only the whole suite can show that an action is never called.
func auditPermissions(wholeSuite bool) error {
	a, err := newAudit()
	if err != nil {
		return err
	}
	calls, callsErr := journal.Read[journal.Call](filepath.Join(sandbox.dir, journal.CallsFile))
	requests, requestsErr := journal.Read[journal.KubeRequest](filepath.Join(sandbox.dir, journal.KubeFile))
	if err := errors.Join(callsErr, requestsErr, a.readRuns()); err != nil {
		return err
	}
	for _, call := range calls {
		a.checkCall(call)
	}
	for _, request := range requests {
		a.checkRequest(request)
	}
	if wholeSuite {
		a.checkUnused()
	}
	var errs []error
	for _, fault := range slices.Sorted(maps.Keys(a.violations)) {
		errs = append(errs, fmt.Errorf("FAIL: permissions: %s (%s)", fault, a.violations[fault]))
	}
	return errors.Join(errs...)
}

func (a *audit) readRuns() error {
	for request := new(workflowservice.ListWorkflowExecutionsRequest); ; {
		page, err := sandbox.temporal.ListWorkflow(context.Background(), request)
		if err != nil {
			return err
		}
		for _, info := range page.GetExecutions() {
			run := auditedRun{
				id: info.GetExecution().GetWorkflowId(), start: info.GetStartTime().AsTime(), end: time.Now(),
			}
			var known bool
			if run.kind, known = policyOfType[info.GetType().GetName()]; !known &&
				harnessName.MatchString(info.GetTaskQueue()) && info.GetMemo() != nil {
				a.violations["add workflow type "+info.GetType().GetName()+" to policyOfType"] = "run " + run.id
			}
			if run.kind == "" {
				continue
			}
			if memo := info.GetMemo().GetFields()[protocol.MemoDryRun]; memo != nil {
				// An encrypted run counts as a real one.
				_ = converter.GetDefaultDataConverter().FromPayload(memo, &run.dryRun)
			}
			// A terminated run's activity continues for a while.
			if info.GetCloseTime() != nil && info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
				run.end = info.GetCloseTime().AsTime()
			}
			for _, world := range harnessName.FindAllString(info.GetTaskQueue()+" "+run.id, -1) {
				a.runs[world] = append(a.runs[world], run)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

// openRuns returns the runs that may have made a call. There are none if the test has its own Temporal server.
func (a *audit) openRuns(principal, cluster string, at time.Time) (open []auditedRun) {
	for _, world := range harnessName.FindAllString(principal+" "+cluster, -1) {
		for _, run := range a.runs[world] {
			if !at.Before(run.start) && !at.After(run.end) {
				open = append(open, run)
			}
		}
	}
	return open
}

// restActions name the calls that the journal knows only by method and path.
var restActions = map[string]*regexp.Regexp{
	"s3:GetObject":                          regexp.MustCompile(`^s3:GET /`),
	"route53:ListHostedZones":               regexp.MustCompile(`^route53:GET /[^/]+/hostedzone/?$`),
	"route53:ListResourceRecordSets":        regexp.MustCompile(`^route53:GET /[^/]+/hostedzone/[^/]+/rrset/?$`),
	"elasticfilesystem:DescribeFileSystems": regexp.MustCompile(`^elasticfilesystem:GET /[^/]+/file-systems$`),
}

func actionOf(call journal.Call) string {
	called := call.Service + ":" + call.Operation
	for action, pattern := range restActions {
		if pattern.MatchString(called) {
			return action
		}
	}
	return called
}

// checkCall accepts a call that any open run may make. If no run is open, any policy may allow it.
func (a *audit) checkCall(call journal.Call) {
	action := actionOf(call)
	if call.Principal == "" || strings.HasSuffix(call.Principal, ":user/sandbox") || action == needsNoPolicy {
		return
	}
	// EC2 answers a dry run to anybody, since a denial is one of its answers.
	if call.Service == "ec2" && !call.Write && !strings.HasPrefix(call.Operation, "Describe") {
		return
	}
	runs := a.openRuns(call.Principal, call.Cluster, call.Time)
	granted, own := []string{"assume", "notify"}, []string{"assume", "notify", "plan"}
	for _, run := range runs {
		granted = append(granted, attachedPolicies[run.policy()]...)
		own = append(own, run.policy())
		if slices.Contains(attachedPolicies[run.policy()], "create") {
			own = append(own, "create") // No workflow has it as its own.
		}
	}
	if len(runs) == 0 {
		granted = slices.Collect(maps.Keys(a.policies))
	}
	for _, name := range own {
		a.called[name+" "+action] = true
	}
	example := fmt.Sprintf("%s at %s", call.Principal, call.Time.Format(time.RFC3339Nano))
	switch {
	case slices.ContainsFunc(granted, func(name string) bool { return a.policies[name].allows(action) }):
	case len(runs) == 0:
		a.violations["add "+action+
			" to a policy in deploy/iam or, if a test made the call itself, have it act as otherAWSUser"] = example
	case runs[0].dryRun && call.Write:
		a.violations["a dry run sent the write "+action] = "run " + runs[0].id + ", " + example
	default:
		a.violations[fmt.Sprintf("add %s to deploy/iam/%s.json", action, runs[0].policy())] = "run " + runs[0].id +
			", " + example
	}
}

func (a *audit) checkUnused() {
	for name, policy := range a.policies {
		for _, action := range policy.actions() {
			if !a.called[name+" "+action] && indirectActions[name][action] == "" && unitTestedActions[action] == "" {
				a.violations[fmt.Sprintf("remove %s from deploy/iam/%s.json, test it end to end, "+
					"or list it in indirectActions or unitTestedActions", action, name)] = "no such run called it"
			}
		}
	}
}

// movesReleases has the names of the clusters whose upgrades move releases.
var movesReleases sync.Map

// checkRequest checks only upgrades that move no release, and their dry runs. Other runs need an administrator's
// access.
func (a *audit) checkRequest(request journal.KubeRequest) {
	if _, needsAdmin := movesReleases.Load(request.Cluster); needsAdmin {
		return
	}
	runs := a.openRuns(request.Principal, request.Cluster, request.Time)
	need, isResource := parseRBACRequest(request)
	if !strings.HasPrefix(request.UserAgent, "eksflow/") || !isResource || need.isCustomOwnerRead() ||
		len(runs) == 0 {
		return
	}
	for _, run := range runs {
		rules := a.rules[run.policy()]
		if need.group == "" && need.resource == "secrets" {
			// A dry run reads Helm's records if it may, and the CI test shows that it need not.
			rules = a.rules["upgrade"]
		}
		if run.kind != "upgrade" || slices.ContainsFunc(rules, need.isAllowedBy) {
			return
		}
	}
	fault := fmt.Sprintf("allow %s on %s of API group %q in deploy/rbac/%s.yaml", need.verb, need.resource, need.group,
		runs[0].policy())
	a.violations[fault] = fmt.Sprintf("run %s, %s %s", runs[0].id, request.Method, request.Path)
}

type namespacedRule struct {
	rbacv1.PolicyRule
	namespace string
}

func rbacRules(files ...string) (rules []namespacedRule, err error) {
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(sandbox.root, "deploy/rbac", file+".yaml"))
		if err != nil {
			return nil, err
		}
		for document := range strings.SplitSeq(string(data), "\n---\n") {
			var role rbacv1.Role
			if err := yaml.Unmarshal([]byte(document), &role); err != nil {
				return nil, err
			}
			for _, rule := range role.Rules {
				rules = append(rules, namespacedRule{rule, role.Namespace})
			}
		}
	}
	return rules, nil
}

// rbacRequest is a request as RBAC sees it.
type rbacRequest struct{ verb, group, namespace, resource, name string }

var resourcePath = regexp.MustCompile(
	`^/(?:api|apis/([^/]+))/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+)(/[^/]+)?)?$`)

// parseRBACRequest returns false for discovery and access reviews, which any authenticated user may request.
func parseRBACRequest(request journal.KubeRequest) (rbacRequest, bool) {
	m := resourcePath.FindStringSubmatch(request.Path)
	if m == nil || m[3] == "selfsubjectaccessreviews" {
		return rbacRequest{}, false
	}
	verb := cmp.Or(map[string]string{"POST": "create", "PUT": "update"}[request.Method],
		strings.ToLower(request.Method))
	if verb == "get" && m[4] == "" {
		verb = "list"
	}
	return rbacRequest{verb: verb, group: m[1], namespace: m[2], resource: m[3] + m[5], name: m[4]}, true
}

func (n rbacRequest) isAllowedBy(rule namespacedRule) bool {
	_, subresource, _ := strings.Cut(n.resource, "/")
	return cmp.Or(rule.namespace, n.namespace) == n.namespace && slices.Contains(rule.Verbs, n.verb) &&
		(slices.Contains(rule.APIGroups, n.group) || slices.Contains(rule.APIGroups, "*")) &&
		(slices.Contains(rule.Resources, n.resource) || slices.Contains(rule.Resources, "*/"+subresource)) &&
		(rule.ResourceNames == nil || slices.Contains(rule.ResourceNames, n.name))
}

// isCustomOwnerRead reports whether the request gets one custom resource. Health checks read the owners of pods, which
// may be of any kind, and ignore those that they may not read.
func (n rbacRequest) isCustomOwnerRead() bool {
	return n.verb == "get" && !strings.Contains(n.resource, "/") && !scheme.Scheme.IsGroupRegistered(n.group)
}

func TestAuditFindsCallsOutsideTheirRunsPermissions(t *testing.T) {
	a, err := newAudit()
	require.NoError(t, err)
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	a.runs["shop1"] = []auditedRun{
		{kind: "upgrade", dryRun: true, start: at(0), end: at(9)}, {kind: "upgrade", start: at(10), end: at(19)},
	}
	for second, operation := range map[int64]string{
		1: "DescribeCluster", 2: "UpdateAddon", 11: "UpdateClusterVersion", 12: "DeleteCluster", 21: "DeleteAddon",
	} {
		a.checkCall(journal.Call{
			Time: at(second), Principal: "user/shop1", Service: "eks", Operation: operation, Write: second > 1,
		})
	}
	for second, namespace := range map[int64]string{3: "kube-system", 13: "kube-system", 14: "default"} {
		a.checkRequest(journal.KubeRequest{
			Time: at(second), Cluster: "shop1", UserAgent: "eksflow/dev", Method: "POST",
			Path: "/api/v1/namespaces/" + namespace + "/configmaps",
		})
	}
	require.ElementsMatch(t, []string{
		"a dry run sent the write eks:UpdateAddon",
		"add eks:DeleteCluster to deploy/iam/upgrade.json",
		`allow create on configmaps of API group "" in deploy/rbac/plan.yaml`,
		`allow create on configmaps of API group "" in deploy/rbac/upgrade.yaml`,
	}, slices.Collect(maps.Keys(a.violations)))

	a.checkUnused()
	unused := strings.Join(slices.Collect(maps.Keys(a.violations)), "\n")
	require.Contains(t, unused, "remove eks:UpdateAddon from deploy/iam/upgrade.json")
	require.NotContains(t, unused, "eks:UpdateClusterVersion")
}
