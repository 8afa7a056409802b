package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Expectation is what must be true of the cluster before a hop counts as done.
type Expectation struct {
	Version spec.Version `json:"version"`
	// Server is the API server's version, where that is not Version.
	Server spec.Version    `json:"server,omitempty"`
	Addons []ExpectedAddon `json:"addons,omitempty"`
	// NodeGroups must be at full size, Ready and on Version.
	NodeGroups []string `json:"nodeGroups,omitempty"`
}

// ExpectedAddon is an add-on that must be healthy and on a version.
type ExpectedAddon struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// WasDegraded excuses an add-on that was unhealthy before the run.
	WasDegraded bool `json:"wasDegraded,omitempty"`
}

// Verdict is an Expectation held against the cluster.
type Verdict struct {
	// Unmet is what the run must wait for.
	Unmet []string
	// Attention is what is amiss, but not the run's to mend.
	Attention []string
}

// Judge holds the expectation against the API server's own version and the observed state.
func (e Expectation) Judge(server spec.Version, state State) Verdict {
	var v Verdict
	if want := cmp.Or(e.Server, e.Version); server != want {
		v.Unmet = append(v.Unmet, fmt.Sprintf("the API server to report %s, not %s", want, server))
	}
	e.judgeNodes(&v, state)
	for _, want := range e.Addons {
		i := slices.IndexFunc(state.Addons, func(a Addon) bool { return a.Name == want.Name })
		if i < 0 {
			v.Attention = append(v.Attention, fmt.Sprintf("add-on %s was deleted during the run", want.Name))
			continue
		}
		switch addon := state.Addons[i]; {
		case addon.Version != want.Version:
			v.Unmet = append(v.Unmet, fmt.Sprintf("add-on %s to be on %s, not %s", want.Name, want.Version, addon.Version))
		case addon.Status == statusActive:
		case addon.Status == "DEGRADED" && want.WasDegraded:
			v.Attention = append(v.Attention, fmt.Sprintf("add-on %s is still DEGRADED: %s", want.Name, text.Some(addon.Issues, 3)))
		default:
			v.Unmet = append(v.Unmet, fmt.Sprintf("add-on %s to be ACTIVE, not %s (issues: %s)", want.Name, addon.Status, text.Some(addon.Issues, 3)))
		}
	}
	return v
}

func (e Expectation) judgeNodes(v *Verdict, state State) {
	for _, group := range state.NodeGroups {
		if !slices.Contains(e.NodeGroups, group.Name) {
			continue
		}
		nodes := slices.DeleteFunc(slices.Clone(state.Nodes), func(n Node) bool { return n.Group != group.Name })
		behind, unready := e.lagging(nodes)
		switch {
		case len(behind) > 0:
			v.Unmet = append(v.Unmet, fmt.Sprintf("node group %s: %d of %d kubelets are not on %s (%s)", group.Name, len(behind), len(nodes), e.Version, text.Some(behind, 3)))
		case len(unready) > 0:
			v.Unmet = append(v.Unmet, fmt.Sprintf("node group %s: %d of %d nodes are not Ready (%s)", group.Name, len(unready), len(nodes), text.Some(unready, 3)))
		case len(nodes) < group.DesiredSize:
			v.Unmet = append(v.Unmet, fmt.Sprintf("node group %s: %d of %d nodes have joined", group.Name, len(nodes), group.DesiredSize))
		}
	}

	others := slices.DeleteFunc(slices.Clone(state.Nodes), func(n Node) bool { return slices.Contains(e.NodeGroups, n.Group) })
	behind, unready := e.lagging(others)
	if len(behind) > 0 {
		v.Attention = append(v.Attention, fmt.Sprintf("%s not on %s: %s", text.Count(len(behind), "node"), e.Version, text.Some(behind, 20)))
	}
	if len(unready) > 0 {
		v.Attention = append(v.Attention, fmt.Sprintf("%s not Ready: %s", text.Count(len(unready), "node"), text.Some(unready, 20)))
	}
}

func (e Expectation) lagging(nodes []Node) (behind, unready []string) {
	for _, node := range nodes {
		if node.Kubelet != e.Version {
			behind = append(behind, fmt.Sprintf("%s on %s", node.Name, node.Kubelet))
		}
		if !node.Ready {
			unready = append(unready, node.Name)
		}
	}
	return behind, unready
}
