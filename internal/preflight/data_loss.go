package preflight

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

var dataLossCheck = check{
	name: plan.CheckDataLoss, applies: replacesNodes, permissions: "to list nodes, pods and persistentvolumes",
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		summaries, err := s.podSummaries()
		if err != nil {
			return nil, err
		}
		volumes, err := s.volumes()
		return checkDataLoss(summaries.loss, volumes), err
	},
}

func checkDataLoss(loss *cleanup.NodeDataLoss, volumes []*corev1.PersistentVolume) []api.Finding {
	claims := map[string]string{}
	drivers := map[string]bool{}
	var findings []api.Finding
	for _, pv := range volumes {
		loss.AddVolume(pv)
		claims[pv.Name] = claimOf(pv)
		if cleanup.IsReplicatedOnNodes(pv) && !drivers[pv.Spec.CSI.Driver] {
			drivers[pv.Spec.CSI.Driver] = true
			findings = append(findings, notChecked("CSIDriver "+pv.Spec.CSI.Driver,
				"whether it has rebuilt its replicas before the next node is replaced; "+
					"only its disruption budgets make a drain wait"))
		}
	}
	const save = "back up its data, and then waive this"
	seen := map[api.ResourceRef]bool{}
	for _, lost := range loss.Lost {
		switch {
		case seen[lost.ResourceRef]:
		case lost.Kind == "Pod":
			findings = append(findings, newFinding(api.SeverityBlocker, lost.String(),
				"put it under a controller, or let it finish, or waive this",
				"%s, so it is lost when it must leave its node", lost.Data))
		case lost.Kind == "PersistentVolume":
			findings = append(findings, newFinding(api.SeverityBlocker, lost.String(), save,
				"%s, so the data of claim %s is lost with its node", lost.Data, claims[lost.Name]))
		default:
			findings = append(findings,
				newFinding(api.SeverityBlocker, lost.String(), save,
					"%s, and it is lost with that pod's node", lost.Data))
		}
		seen[lost.ResourceRef] = true
	}
	return findings
}

func claimOf(pv *corev1.PersistentVolume) string {
	return pv.Spec.ClaimRef.Namespace + "/" + pv.Spec.ClaimRef.Name
}
