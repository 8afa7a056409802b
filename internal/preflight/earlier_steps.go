package preflight

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// downgradeFixable turns each blocker that an earlier step of the same apply may fix into a warning. The run checks
// again after that step, and then blocks if the finding is still there.
func downgradeFixable(findings []api.Finding, earlier []plan.EarlierStep) {
	for i, f := range findings {
		if !f.IsBlocking() {
			continue
		}
		if j := slices.IndexFunc(earlier, func(step plan.EarlierStep) bool { return mayFix(step, f) }); j >= 0 {
			findings[i].Severity = api.SeverityWarning
			findings[i].MayBeFixedBy = earlier[j].Title
		}
	}
}

func isAWSOnly(checkName string) bool {
	return slices.ContainsFunc(checks, func(c check) bool { return c.name == checkName && c.awsOnly })
}

// mayFix reports whether a step changes or deletes anything that could fix a finding.
func mayFix(step plan.EarlierStep, f api.Finding) bool {
	objects := slices.Concat(step.Changes, step.Deletes)
	if isAWSOnly(f.Check) || f.Object == wholeCluster {
		return false
	}
	// A manifest's Job can change anything. A chart's hook Jobs are assumed to affect only their release.
	isRelease := slices.ContainsFunc(objects, func(object string) bool { return kindOf(object) == "release" })
	if !isRelease && slices.ContainsFunc(step.Changes, func(object string) bool { return kindOf(object) == "Job" }) {
		return true
	}
	return slices.ContainsFunc(objects, func(object string) bool { return affects(object, f) })
}

// affects reports whether changing an object may fix a finding.
func affects(object string, f api.Finding) bool {
	kind := kindOf(object)
	namespace := namespaceOf(f.Object)
	switch {
	case object == f.Object:
		return true
	case f.Check == plan.CheckDataLoss:
		return false
	case kind == "NodePool" || kind == "EC2NodeClass" || kind == "NodeClass":
		return f.Check == plan.CheckPlacement || f.Check == doNotDisruptCheck.name || namespace == ""
	case f.Check == plan.CheckPlacement, kindOf(f.Object) == "release":
		return false
	case namespace == "":
		return true // A webhook's backend, a volume's writer or an insight's cause may be in any namespace.
	}
	// A budget depends on its pods' workloads and their autoscalers, and a workload on its operator's objects.
	return namespaceOf(object) == namespace
}

func kindOf(object string) string {
	kind, _, _ := strings.Cut(object, " ")
	return kind
}

// namespaceOf returns the namespace in "Kind namespace/name", or "" for any other form.
func namespaceOf(object string) string {
	_, name, _ := strings.Cut(object, " ")
	if namespace, _, found := strings.Cut(name, "/"); found && !strings.Contains(namespace, " ") {
		return namespace
	}
	return ""
}
