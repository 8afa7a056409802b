package apply

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// CascadingResources lists the add-ons that the plan deletes and the node groups that lose nodes. The caller reads what
// is deleted with them into Live.Cascades, and then plans again.
func CascadingResources(p *plan.Plan) (resources []api.Resource) {
	for _, action := range p.Actions {
		if plan.DeleteAddon.Is(action) || plan.RetireNodeGroup.Is(action) ||
			plan.ConfigureNodeGroup.Is(action) && action.Disruptive {
			resources = append(resources, action.Target)
		}
	}
	return resources
}

// deletesWithCascade returns the deletion of an EKS resource and of the Kubernetes objects that go with it.
func (a *planner) deletesWithCascade(resource api.Resource, rules ...api.DeleteRule) api.Deletes {
	own := api.Deletion{ResourceRef: guard.AWSRef(resource.Kind, resource.Name)}
	return plan.NewDeletes(append([]api.Deletion{own}, a.live.Cascades[resource]...), rules...)
}

// addonWorkloads maps an add-on to its main workload, where their names differ.
var addonWorkloads = map[string]string{
	plan.VPCCNI: "aws-node", "aws-ebs-csi-driver": "ebs-csi-controller", "aws-efs-csi-driver": "efs-csi-controller",
}

// addonRemoval returns the action that deletes an add-on. If the file's items now install the same software, EKS is
// told to preserve its objects.
func (a *planner) addonRemoval(addon api.Resource) api.Action {
	name := cmp.Or(addonWorkloads[addon.Name], addon.Name)
	var objects []api.ResourceRef
	for _, namespace := range []string{"kube-system", addon.Name} {
		for _, kind := range []string{"Deployment", "DaemonSet"} {
			objects = append(objects, api.ResourceRef{Group: "apps", Kind: kind, Namespace: namespace, Name: name})
		}
	}
	for _, d := range a.live.Cascades[addon] {
		objects = append(objects, d.ResourceRef)
	}
	if slices.ContainsFunc(objects, a.fileHasObject) {
		change := api.Change{Title: "Delete " + addon.String() + ", and leave its objects, some of which the file has"}
		return plan.DeleteAction(plan.DeleteAddon, plan.DeleteIntent{Resource: addon, Preserve: true}, change)
	}
	change := api.Change{Title: "Delete " + addon.String(), Disruptive: true}
	return plan.WithDeletes(plan.DeleteAddon.New(addon, plan.DeleteIntent{Resource: addon}, change),
		a.deletesWithCascade(addon, guard.AddonObjects))
}

func (a *planner) fileHasObject(object api.ResourceRef) bool {
	return slices.ContainsFunc(a.Items, func(item ItemPlan) bool {
		return slices.Contains(item.Objects, guard.Key(object))
	})
}
