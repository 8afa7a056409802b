package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// checkSuccessions adds to a plan what each new node group takes over from the one that it replaces, or cannot.
func (t *attempt) checkSuccessions(ctx context.Context, p *plan.Plan, groups []plan.NodeGroup, waivers []string) error {
	for _, s := range p.Successions(groups) {
		if s.MovesToAL2023() {
			switch template, err := t.templateOf(ctx, s.New.LaunchTemplate); {
			case cloud.IsGone(err) && len(p.Blockers()) > 0: // The check of references has said so.
			case err != nil:
				return err
			case template.HopLimit() == 0:
				p.NoteNoHopLimit(s, waivers)
			}
		}
		switch old, err := t.AWS.ScalingGroupOf(ctx, t.Name, s.Old.Name); {
		case cloud.IsDenied(err):
			p.NoteHandOverDenied(s, waivers)
		case err != nil:
			return err
		case old != nil && old.Extras(t.Name).String() != "":
			p.NoteHandOver(s, old.Extras(t.Name).String())
		}
	}
	return nil
}

// templateOf describes a node group's launch template. It is zero if the group has none.
func (t *attempt) templateOf(ctx context.Context, named spec.LaunchTemplate) (cloud.Template, error) {
	if named == (spec.LaunchTemplate{}) {
		return cloud.Template{}, nil
	}
	return t.AWS.Template(ctx, cmp.Or(named.ID, named.Name), cmp.Or(named.Version, "$Default"))
}

// withHopLimit returns the group with a launch template that sets a hop limit: its own if that does, or else a new one.
func (t *attempt) withHopLimit(ctx context.Context, want plan.NewGroup) (spec.NodeGroup, error) {
	group, token := want.NodeGroup, requestToken(ctx, "launch template")
	template, err := t.templateOf(ctx, group.LaunchTemplate)
	switch {
	case err != nil, template.HopLimit() != 0:
		return group, err
	case template.ID == "":
		template, err = t.AWS.OwnTemplate(ctx, t.Name, want.HopLimit, *group.DiskSize, token)
	default:
		var before int32
		if before, err = t.hopLimitOf(ctx, want.Replaces); err == nil {
			template, err = t.AWS.WithHopLimit(ctx, template, cmp.Or(before, want.HopLimit), token)
		}
	}
	group.LaunchTemplate, group.DiskSize = spec.LaunchTemplate{ID: template.ID, Version: template.Version}, nil
	return group, err
}

// hopLimitOf is zero unless a node group's launch template sets one.
func (t *attempt) hopLimitOf(ctx context.Context, name string) (int32, error) {
	group, err := t.AWS.NodeGroup(ctx, t.Name, name)
	if err != nil {
		return 0, err
	}
	template, err := t.templateOf(ctx, observe.GroupOf(*group).Spec.LaunchTemplate)
	return template.HopLimit(), err
}

// HandOver gives a successor's Auto Scaling group the target groups, classic load balancers and tags of the old
// group's. It returns when each target group that uses the old nodes has checked a new one.
func (a *Activities) HandOver(ctx context.Context, call Call, retired plan.Retirement) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		old, err := t.AWS.ScalingGroupOf(ctx, t.Name, retired.Name)
		if cloud.IsDenied(err) {
			return nil // The plan had this as a finding, so it was waived.
		}
		if old == nil || old.Extras(t.Name).String() == "" {
			return err
		}
		successor, err := t.AWS.ScalingGroupOf(ctx, t.Name, retired.Successor)
		if successor == nil {
			return cmp.Or(err, problem.Await("node group %s to have an Auto Scaling group", retired.Successor))
		}
		if err := successor.Adopt(ctx, old.Extras(t.Name)); err != nil || len(successor.Serving()) == 0 {
			return err
		}
		for _, targetGroup := range old.TargetGroupARNs {
			checked, err := t.AWS.CheckedTargets(ctx, targetGroup)
			if err != nil && !cloud.IsGone(err) {
				return err
			}
			isChecked := func(instance string) bool { return slices.Contains(checked, instance) }
			if slices.ContainsFunc(old.Serving(), isChecked) && !slices.ContainsFunc(successor.Serving(), isChecked) {
				return problem.Await("target group %s to check a node of %s", targetGroup, retired.Successor)
			}
		}
		return nil
	})
}
