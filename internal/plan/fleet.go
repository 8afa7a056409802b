package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// MemberPlan is what a fleet's plan needs of one cluster's.
type MemberPlan struct {
	Label string
	From  spec.Version
	// Hash is empty if the cluster has no changes.
	Hash string
}

// StagePlan is a stage's clusters, less those that are skipped.
type StagePlan struct {
	Members []MemberPlan
	// Soaks is set if the stage has a soak that is yet to be proven.
	Soaks bool
}

// FleetStage is the intent of one stage: its rules, and the plans of its clusters.
type FleetStage struct {
	Position          int           `json:"position"`
	Approval          bool          `json:"approval,omitempty"`
	MaxParallel       int           `json:"maxParallel"`
	ToleratedFailures int           `json:"toleratedFailures,omitempty"`
	Soak              spec.Duration `json:"soak,omitempty"`
	Windows           []spec.Window `json:"windows,omitempty"`
	// Plans is a digest of the hashes of its clusters' plans.
	Plans string `json:"plans"`
}

// ForFleet sums up its clusters' plans. Its hash covers each of theirs, and the rules of each stage that has work.
func ForFleet(fleet spec.Fleet, stages []StagePlan, offers spec.Offers, findings []Finding) *Plan {
	p := &Plan{Findings: findings}
	for i, stage := range fleet.Stages {
		var fields []Field
		var digests []string
		oneWay := false
		for _, m := range stages[i].Members {
			field := Field{Path: m.Label, From: m.From.String(), To: fleet.Version.String()}
			if m.From == fleet.Version {
				field.From = "partly " + field.From
			}
			if m.Hash != "" {
				fields, digests, oneWay = append(fields, field), append(digests, m.Hash), oneWay || m.From != fleet.Version
			}
		}
		if len(fields) == 0 && !stages[i].Soaks {
			continue
		}
		change := Change{Title: stageTitle(stage, len(fields)), Disruptive: len(fields) > 0, OneWay: oneWay}.With(fields, 20)
		p.add(RunFleetStage.New(Resource{Part: StagePart, Name: stage.Name}, FleetStage{
			Position: i + 1, Approval: stage.Approval, MaxParallel: max(stage.MaxParallel, 1), ToleratedFailures: stage.ToleratedFailures,
			Soak: stage.Soak, Windows: stage.Windows, Plans: digestOf(digests...),
		}, change))
	}
	if p.HasChanges() {
		for _, name := range spec.SortedKeys(offers) {
			if standard := offers[name].Defaults[fleet.Version]; standard != "" && fleet.Upgrade.Addons[name] == (spec.AddonChoice{}) {
				p.note("The default of add-on %s for %s is fixed at %s.", name, fleet.Version, standard)
			}
		}
	}
	p.seal()
	return p
}

func stageTitle(stage spec.Stage, clusters int) string {
	var parts []string
	if clusters > 0 {
		if stage.Approval {
			parts = append(parts, "get approval")
		}
		upgrade := fmt.Sprintf("upgrade %s, %d at a time", text.Count(clusters, "cluster"), max(stage.MaxParallel, 1))
		if len(stage.Windows) > 0 {
			upgrade += ", within its windows"
		}
		parts = append(parts, upgrade)
	}
	if stage.Soak > 0 {
		parts = append(parts, "soak for "+stage.Soak.String())
	}
	return "Stage " + stage.Name + ": " + strings.Join(append(parts, "check health"), "; ")
}

// MergeOffers adds one cluster's offers to a fleet's, and reports whether they differed. The lower
// version wins, since every region is likelier to have it. So the result does not depend on any order.
//
//workflowcheck:ignore
func MergeOffers(fleet, cluster spec.Offers) (differed bool) {
	lower := func(a, b string) string {
		x, errX := semver.NewVersion(a)
		y, errY := semver.NewVersion(b)
		if errX != nil || errY != nil {
			return max(a, b)
		}
		differed = differed || a != b
		return slices.MinFunc([]*semver.Version{x, y}, (*semver.Version).Compare).Original()
	}
	for name, offer := range cluster {
		merged := spec.Offer{Newest: lower(fleet[name].Newest, offer.Newest), Defaults: map[spec.Version]string{}}
		maps.Copy(merged.Defaults, fleet[name].Defaults)
		for v, version := range offer.Defaults {
			merged.Defaults[v] = lower(merged.Defaults[v], version)
		}
		fleet[name] = merged
	}
	return differed
}
