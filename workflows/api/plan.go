package api

import (
	"fmt"
	"slices"
	"time"
)

// Plan is what a run will do, and what an operator approves.
type Plan struct {
	Cluster ClusterIdentity `json:"cluster"`
	// Hash covers the cluster's identity and each action's kind, target, intent and deletions. It omits wording and
	// whatever drifts.
	Hash string `json:"hash"`
	// Actions are in the order of the workflow's stages, once the workflow has sorted them.
	Actions  []Action  `json:"changes"`
	Findings []Finding `json:"findings,omitempty"`
	// NotChecked lists what the findings do not cover.
	NotChecked []NotChecked `json:"notChecked,omitempty"`
	// Running lists the EKS operations that were already in progress. The plan assumes that they succeed.
	Running []Operation `json:"running,omitempty"`
	// Dropped lists what eksflow created and the file no longer has. Only a prune removes it.
	Dropped []string `json:"dropped,omitempty"`
	// Notes are remarks for the operator that are not findings.
	Notes []string `json:"notes,omitempty"`
	// Estimate is set if the plan has changes, unless it is a teardown's.
	Estimate *Estimate `json:"estimate,omitempty"`
	// Costs are what the plan adds that AWS bills by the hour.
	Costs []HourlyCost `json:"hourlyCosts,omitempty"`
	// Versions are what to put in the owner's files afterwards.
	Versions []VersionPin `json:"versions,omitempty"`
	// Upgrade is set if the plan changes the cluster's version, and Teardown if it is a teardown's. Their JSON may
	// change in any release.
	Upgrade  *UpgradePlan  `json:"upgrade,omitempty"`
	Teardown *TeardownPlan `json:"teardown,omitempty"`
}

// HasChanges reports whether carrying out the plan would write anything.
func (p *Plan) HasChanges() bool { return len(p.Actions) > 0 }

// Blockers returns the findings that stop the run.
func (p *Plan) Blockers() []Finding {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f Finding) bool { return !f.IsBlocking() })
}

// HourlyCost is something that AWS bills for as long as it exists. It has no price, since prices change.
type HourlyCost struct {
	// Item is in the singular, such as "NAT gateway".
	Item string `json:"item"`
	// Count is zero if it depends on the workload.
	Count  int    `json:"count,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// ClusterIdentity distinguishes a cluster from a later one with the same name.
type ClusterIdentity struct {
	ARN       string    `json:"arn"`
	CreatedAt time.Time `json:"createdAt"`
}

// UpgradePlan summarizes an upgrade or a rollback.
type UpgradePlan struct {
	From Version `json:"from"`
	To   Version `json:"to"`
	// ToIsNewest is set if the target is next, and EKS offers no version after To.
	ToIsNewest bool `json:"toIsNewest,omitempty"`
	// Replacements is how many nodes would be replaced with each choice of nodeRolls.
	Replacements  NodeReplacements `json:"nodeReplacements,omitzero"`
	AddonVersions AddonVersions    `json:"offers,omitempty"`
	ImageReleases ImageReleases    `json:"imageReleases,omitempty"`
}

// NodeReplacements counts replaced nodes. It omits Karpenter and Auto Mode nodes that no hold controls.
type NodeReplacements struct {
	EveryHop int `json:"everyHop"`
	Fewest   int `json:"fewest"`
}

// TeardownPlan lists what a teardown leaves behind.
type TeardownPlan struct {
	// Inputs are the resources that the cluster used or its custom resources own, which no sweep deletes.
	Inputs []Survivor `json:"inputs,omitempty"`
	// Kept are the resources that a sweep would keep if it ran now.
	Kept    []Survivor `json:"staying,omitempty"`
	Skipped []string   `json:"skipped,omitempty"`
	// Restore is the command that undoes the run's changes to objects, if it ends early.
	Restore string `json:"restore,omitempty"`
}

// VersionPin is a version that the cluster's owner keeps in a file, such as Terraform's.
type VersionPin struct {
	Resource
	// Attribute is the attribute's name in Terraform's AWS provider.
	Attribute string `json:"attribute"`
	Before    string `json:"before,omitempty"`
	After     string `json:"after"`
}

// String returns the resource, the attribute and its new and old values in one line.
func (p VersionPin) String() string {
	line := fmt.Sprintf("%s: %s = %q", p.Resource, p.Attribute, p.After)
	if p.Before != "" {
		line += " (was " + p.Before + ")"
	}
	return line
}
