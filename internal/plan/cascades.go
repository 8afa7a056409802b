package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
)

// Cascading lists the add-ons that the plan deletes, and the node groups that lose nodes.
// What goes with them is read only then, into Live.Cascades, and the plan is made again.
func (p *Plan) Cascading() (resources []Resource) {
	for _, action := range p.Actions {
		if DeleteAddon.Is(action) || RetireNodeGroup.Is(action) || ConfigureNodeGroup.Is(action) && action.Disruptive {
			resources = append(resources, action.Target)
		}
	}
	return resources
}

// withCascade is the deletion of a resource of EKS, and of all that goes with it in the cluster.
func (a *applying) withCascade(resource Resource, rules ...guard.Rule) Deletes {
	own := guard.Deletion{Ref: guard.InAWS(resource.Part, resource.Name)}
	return NewDeletes(append([]guard.Deletion{own}, a.live.Cascades[resource]...), rules...)
}

// addonWorkloads has the add-ons whose main workload has another name than they do.
var addonWorkloads = map[string]string{vpcCNI: "aws-node", "aws-ebs-csi-driver": "ebs-csi-controller", "aws-efs-csi-driver": "efs-csi-controller"}

// addonRemoval deletes an add-on. If the file's items now install the same software, EKS is told to leave its objects.
func (a *applying) addonRemoval(addon Resource) Action {
	name := cmp.Or(addonWorkloads[addon.Name], addon.Name)
	var objects []guard.Ref
	for _, namespace := range []string{"kube-system", addon.Name} {
		for _, kind := range []string{"Deployment", "DaemonSet"} {
			objects = append(objects, guard.Ref{Group: "apps", Kind: kind, Namespace: namespace, Name: name})
		}
	}
	for _, d := range a.live.Cascades[addon] {
		objects = append(objects, d.Ref)
	}
	if slices.ContainsFunc(objects, a.fileHas) {
		change := Change{Title: "Delete " + addon.String() + ", and leave its objects, some of which the file has"}
		return removal(DeleteAddon, Removal{Resource: addon, Preserve: true}, change)
	}
	change := Change{Title: "Delete " + addon.String(), Disruptive: true}
	return DeleteAddon.New(addon, Removal{Resource: addon}, change).Deleting(a.withCascade(addon, guard.AddonObjects))
}

func (a *applying) fileHas(object guard.Ref) bool {
	return slices.ContainsFunc(a.Items, func(item ItemPlan) bool { return slices.Contains(item.Objects, object.Key()) })
}
