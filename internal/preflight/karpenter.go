package preflight

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/Masterminds/semver/v3"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// karpenterFor is Karpenter's compatibility matrix: the oldest release that supports each minor.
var karpenterFor = map[spec.Version]string{
	29: "0.34", 30: "0.37", 31: "1.0.5", 32: "1.2", 33: "1.5", 34: "1.6", 35: "1.9", 36: "1.13", 37: "1.15",
}

var karpenterVersion = check{
	name: "karpenter-version", applies: upgrades, needs: "to list deployments",
	look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		var findings []plan.Finding
		controllers := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=karpenter"}
		err = kube.Each(ctx, client.Typed().AppsV1().Deployments("").List, controllers, func(d *appsv1.Deployment) {
			findings = append(findings, judgeKarpenter(workload{"Deployment", d.Namespace, d.Name},
				d.Labels["app.kubernetes.io/version"], imageTag(d.Spec.Template.Spec, "controller"), s.Reach.To)...)
		})
		return findings, err
	},
}

// releaseNumber wants a dot, so that a date or a commit does not pass for a version.
var releaseNumber = regexp.MustCompile(`^v?[0-9]+\.[0-9]+(\.[0-9]+)?`)

func judgeKarpenter(controller workload, label, tag string, to spec.Version) []plan.Finding {
	byHand := fmt.Sprintf("check it against Karpenter's compatibility matrix for %s, and waive this", to)
	running, err := semver.NewVersion(cmp.Or(releaseNumber.FindString(label), releaseNumber.FindString(tag)))
	switch oldest, known := karpenterFor[to]; {
	case err != nil:
		return []plan.Finding{find(plan.Unchecked, controller.String(), byHand, "neither its version label nor its image's tag names a Karpenter version")}
	case !known:
		return []plan.Finding{find(plan.Unchecked, controller.String(), byHand, "it runs Karpenter %s, and eksflow does not know which version %s needs", running, to)}
	case running.LessThan(semver.MustParse(oldest)):
		return []plan.Finding{find(plan.Blocker, controller.String(), fmt.Sprintf("upgrade Karpenter to %s or later first", oldest),
			"it runs Karpenter %s, and %s needs %s", running, to, oldest)}
	}
	return nil
}
