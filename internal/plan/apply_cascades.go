package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
)

// Cascading lists the add-ons that the plan deletes and the node groups that lose nodes. The caller reads what is
// deleted with them into Live.Cascades, and then plans again.
func (p *Plan) Cascading() (resources []Resource) {
	for _, action := range p.Actions {
		if DeleteAddon.Is(action) || RetireNodeGroup.Is(action) || ConfigureNodeGroup.Is(action) && action.Disruptive {
			resources = append(resources, action.Target)
		}
	}
	return resources
}

// deletesWithCascade returns the deletion of an EKS resource and of the Kubernetes objects that go with it.
func (a *applyPlanner) deletesWithCascade(resource Resource, rules ...guard.Rule) Deletes {
	own := guard.Deletion{Ref: guard.InAWS(resource.Part, resource.Name)}
	return NewDeletes(append([]guard.Deletion{own}, a.live.Cascades[resource]...), rules...)
}

// addonWorkloads maps an add-on to its main workload, where their names differ.
var addonWorkloads = map[string]string{VPCCNI: "aws-node", "aws-ebs-csi-driver": "ebs-csi-controller", "aws-efs-csi-driver": "efs-csi-controller"}

// addonRemoval returns the action that deletes an add-on. If the file's items now install the same software, EKS is
// told to preserve its objects.
func (a *applyPlanner) addonRemoval(addon Resource) Action {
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
	if slices.ContainsFunc(objects, a.fileHasObject) {
		change := Change{Title: "Delete " + addon.String() + ", and leave its objects, some of which the file has"}
		return DeleteAction(DeleteAddon, Removal{Resource: addon, Preserve: true}, change)
	}
	change := Change{Title: "Delete " + addon.String(), Disruptive: true}
	return DeleteAddon.New(addon, Removal{Resource: addon}, change).Deleting(a.deletesWithCascade(addon, guard.AddonObjects))
}

func (a *applyPlanner) fileHasObject(object guard.Ref) bool {
	return slices.ContainsFunc(a.Items, func(item ItemPlan) bool { return slices.Contains(item.Objects, object.Key()) })
}

// blockDataLoss adds a blocker for each deletion of data. Only a waiver that names the object lifts it.
func (a *applyPlanner) blockDataLoss() {
	earlier := len(a.Findings)
	seen := map[guard.Ref]bool{}
	for _, action := range a.Actions {
		for _, d := range action.Deletes.Objects {
			if d.Data == "" || seen[d.Ref] {
				continue
			}
			seen[d.Ref] = true
			how := "by"
			if d.Via != "" {
				how = "with " + d.Via + ", by"
			}
			a.Findingf(Blocker, CheckDataLoss, d.String(), "keep it in the file, or save what it holds and waive this",
				"%s, and it would be deleted %s the step %q", d.Data, how, action.Title)
		}
	}
	Waive(a.Findings[earlier:], a.Waive)
}
