package plan

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// Checks that more than one package reports or reads.
const (
	CheckInsights    = "eks-insights"
	CheckSkew        = "kubelet-skew"
	CheckPlacement   = "placement"
	CheckPermissions = "permissions"
)

// InsightObjectPrefix starts the Object of a finding that reports an EKS insight.
const InsightObjectPrefix = "insight "

// Waive sets each waivable finding's Waiver to CHECK:OBJECT, and marks it as waived if waivers has that value.
func Waive(findings []api.Finding, waivers []string) {
	for i := range findings {
		if f := &findings[i]; f.Severity != api.SeverityWarning && f.Severity != api.SeverityOutOfScope {
			f.Waiver = f.Check + ":" + f.Object
			f.Waived = slices.Contains(waivers, f.Waiver)
		}
	}
}

// Findingf adds a finding with a formatted message.
func (p *Plan) Findingf(severity api.Severity, check, object, fix, format string, args ...any) {
	p.Findings = append(p.Findings, api.Finding{
		Check: check, Severity: severity, Object: object, Message: fmt.Sprintf(format, args...), Fix: fix,
	})
}

// CheckFargateProfile names the check that reports pods that EKS would delete with their profile.
const CheckFargateProfile = "fargate-profile"

// CheckHealth names the check that lists unhealthy workloads. Only its waiver excludes a workload from the health
// gates.
const CheckHealth = "workload-health"
