package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
)

type nodegroupConfigInput struct {
	Scaling *struct {
		Min     *int `json:"minSize"`
		Max     *int `json:"maxSize"`
		Desired *int `json:"desiredSize"`
	} `json:"scalingConfig"`
	Labels struct {
		Set    map[string]string `json:"addOrUpdateLabels"`
		Remove []string          `json:"removeLabels"`
	} `json:"labels"`
	Taints struct {
		Set    []taint `json:"addOrUpdateTaints"`
		Remove []taint `json:"removeTaints"`
	} `json:"taints"`
	UpdateConfig *updateConfig   `json:"updateConfig"`
	NodeRepair   json.RawMessage `json:"nodeRepairConfig"`
}

func (s *Service) updateNodegroupConfig(r *request, in nodegroupConfigInput) (any, error) {
	c := r.cluster
	g, err := r.nodegroup()
	if err = cmp.Or(err, c.checkWritable("UpdateNodegroupConfig")); err != nil {
		return nil, err
	}
	if g.history.running != nil || g.shape.Status != active {
		return nil, inUse("Nodegroup cannot be updated as it is currently not in Active State")
	}
	next := in.applyTo(g.shape.nodegroupSettings)
	if err := cmp.Or(in.validate(), next.validate()); err != nil {
		return nil, err
	}
	u := newUpdate("ConfigUpdate", in.params(next)...)
	former := c.nodesOf(g.shape.nodegroupSettings).Template
	groupNodes := c.nodesOf(next)
	grows := next.Scaling.Desired > g.shape.Scaling.Desired
	s.start(r, operation{
		minDuration: r.behavior.NodeGroup.Duration, update: u, history: &g.history, status: &g.shape.Status,
		work: func(ctx context.Context) error {
			if err := groupNodes.Relabel(ctx, former); err != nil || in.Scaling == nil {
				return err
			}
			if grows {
				sleep(ctx, r.behavior.NodeBoot.Duration)
			}
			return groupNodes.Scale(ctx, next.Scaling.Desired)
		},
		finish: func(problem *issue) {
			g.shape.ModifiedAt = now()
			if problem == nil {
				next.Tags = g.shape.Tags // they may have changed meanwhile
				g.shape.nodegroupSettings = next
				next.instances.Resize(next.Scaling.Min, next.Scaling.Max, next.Scaling.Desired)
			}
		},
	})
	return wrap("update", u), nil
}

// isIn reports whether others has a taint with the same key and effect, which is how Kubernetes compares taints.
func (t taint) isIn(others []taint) bool {
	return slices.ContainsFunc(others, func(other taint) bool { return t.Key == other.Key && t.Effect == other.Effect })
}

func (in nodegroupConfigInput) validate() error {
	edits := len(in.Labels.Set) + len(in.Labels.Remove) + len(in.Taints.Set) + len(in.Taints.Remove) +
		len(in.NodeRepair)
	switch {
	case edits == 0 && in.Scaling == nil && in.UpdateConfig == nil:
		return invalidParameter(
			"At least one of labels, taints, scalingConfig, updateConfig and nodeRepairConfig must be given")
	case slices.ContainsFunc(in.Labels.Remove, func(key string) bool {
		_, set := in.Labels.Set[key]
		return set
	}):
		return invalidParameter("A label cannot be both added and removed")
	case slices.ContainsFunc(in.Taints.Remove, func(t taint) bool { return t.isIn(in.Taints.Set) }):
		return invalidParameter("A taint cannot be both added and removed")
	}
	return nil
}

func (in nodegroupConfigInput) applyTo(g nodegroupSettings) nodegroupSettings {
	if size, previous := in.Scaling, g.Scaling; size != nil {
		g.Scaling = &scalingConfig{
			Min: *cmp.Or(size.Min, &previous.Min), Max: *cmp.Or(size.Max, &previous.Max),
			Desired: *cmp.Or(size.Desired, &previous.Desired),
		}
	}
	g.Labels = editedCopy(g.Labels, in.Labels.Set, in.Labels.Remove)
	g.Taints = append(slices.DeleteFunc(slices.Clone(g.Taints), func(t taint) bool {
		return t.isIn(in.Taints.Remove) || t.isIn(in.Taints.Set)
	}), in.Taints.Set...)
	if config := in.UpdateConfig; config != nil {
		if config.MaxUnavailable != 0 || config.Percentage != 0 {
			g.UpdateConfig.MaxUnavailable = config.MaxUnavailable
			g.UpdateConfig.Percentage = config.Percentage
		}
		g.UpdateConfig.Strategy = cmp.Or(config.Strategy, g.UpdateConfig.Strategy)
	}
	if in.NodeRepair != nil {
		g.NodeRepair = in.NodeRepair
	}
	return g
}

// editedCopy returns a copy of old with keys set and removed. Background operations may still be reading old.
func editedCopy(old, set map[string]string, remove []string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, old)
	maps.Copy(next, set)
	for _, key := range remove {
		delete(next, key)
	}
	return next
}

func (in nodegroupConfigInput) params(next nodegroupSettings) []param {
	params := []param{
		jsonParam("LabelsToAdd", in.Labels.Set), jsonParam("LabelsToRemove", in.Labels.Remove),
		jsonParam("TaintsToAdd", in.Taints.Set), jsonParam("TaintsToRemove", in.Taints.Remove),
		jsonParam("NodeRepairConfig", in.NodeRepair),
	}
	if size := in.Scaling; size != nil {
		params = append(params, jsonParam("MinSize", size.Min), jsonParam("MaxSize", size.Max),
			jsonParam("DesiredSize", size.Desired))
	}
	if config := next.UpdateConfig; in.UpdateConfig != nil && config.Percentage != 0 {
		params = append(params, jsonParam("MaxUnavailablePercentage", config.Percentage))
	} else if in.UpdateConfig != nil {
		params = append(params, jsonParam("MaxUnavailable", config.MaxUnavailable))
	}
	return slices.DeleteFunc(params, func(p param) bool { return p.Value == "null" })
}
