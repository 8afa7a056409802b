// Package deploy plans, applies and removes the items of a cluster file: manifests, patches and Helm releases.
package deploy

import (
	"context"
	"time"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// Deployer plans, applies and removes items. It is valid for one activity attempt.
type Deployer struct {
	// Kube is nil when planning for a cluster that does not exist yet, or that the worker cannot access yet.
	Kube    *kube.Client
	AWS     *aws.Session
	Secrets *secrets.Resolver
	// Variables looks up ${cluster:...} and ${role:...}.
	Variables variables.Lookup
	// Poll calls check until it succeeds, fails permanently or reaches Deadline.
	Poll func(check func() error) error
	// Deadline is when the attempt times out.
	Deadline time.Time
	// StripFinalizersAfter is how long a deleted object may stay before its finalizers are removed. Zero means never.
	StripFinalizersAfter time.Duration
}

// Request is one item to plan or apply, with the settings of its run.
type Request struct {
	spec.AnyItem
	// Encrypted is set if Temporal payloads are encrypted, so that literal secrets are allowed.
	Encrypted bool `json:"encrypted,omitempty"`
	// Version is the Kubernetes minor that a chart is checked against.
	Version api.Version `json:"version,omitempty"`
	// MaxFields is how many changed fields the plan may show for this item.
	MaxFields int `json:"maxFields,omitempty"`
	// ContentDigest is the digest of the input that was planned. Apply refuses any other input.
	ContentDigest string `json:"content,omitempty"`
	// Keep are objects that moved from this item to another item of the file. They must not be deleted.
	Keep []api.ResourceRef `json:"keep,omitempty"`
	// Take are objects that the item takes from an adopted release of the file.
	Take []api.ResourceRef `json:"take,omitempty"`
}

// deployable is a manifest, patch or release whose content has been loaded.
type deployable interface {
	// contentDigest returns a digest of the item's input. It never depends on a secret's value, nor on a
	// variable's, since the VPC of a new cluster is unknown to the plan.
	contentDigest() string
	// buildPlan adds the item's changes and findings to b, and returns the inventory record it should have.
	buildPlan(ctx context.Context, b *planBuilder, old inventory.Record) (inventory.Record, error)
	// apply calls saveRecord before its first write, and returns when the item is ready.
	apply(ctx context.Context, old inventory.Record, saveRecord saveRecordFunc) error
}

// saveRecordFunc writes an item's inventory record, as not yet ready.
type saveRecordFunc func(inventory.Record) error

// load downloads and decodes an item, and resolves its variables and secret references.
func (d Deployer) load(ctx context.Context, request Request) (deployable, error) {
	switch {
	case request.Manifest != nil:
		return d.loadManifest(ctx, request)
	case request.Patch != nil:
		return d.loadPatch(ctx, *request.Patch)
	}
	return d.loadRelease(ctx, request)
}

func (d Deployer) fetcher(remote api.Remote) source.Fetcher {
	return source.Fetcher{AWS: d.AWS, Secrets: d.Secrets, Remote: remote}
}

// withItemFields returns the record with the fields that every kind of item has.
func withItemFields(record inventory.Record, item spec.AnyItem, ready bool) inventory.Record {
	record.ID = inventory.IDOf(item)
	record.Name = item.Item().Name
	record.DependsOn = item.Item().DependsOn
	record.Ready = ready
	return record
}

// Apply applies an item, records it in the inventory, and returns when it is ready.
func (d Deployer) Apply(ctx context.Context, request Request) error {
	item, err := d.load(ctx, request)
	if err != nil {
		return err
	}
	if item.contentDigest() != request.ContentDigest {
		return problem.New(problem.Refused,
			"what %s downloads has changed since the plan was made; pin it with a digest, and run again",
			request.Item().Name)
	}
	store := inventory.NewStore(d.Kube)
	stored, err := store.Get(ctx, inventory.IDOf(request.AnyItem))
	if err != nil {
		return err
	}
	put := func(record inventory.Record) error {
		if inventory.IsUpToDate(stored, record) {
			return nil
		}
		stored = record
		stored.Format = inventory.Format
		return store.Put(ctx, record)
	}
	saveUnready := func(record inventory.Record) error { return put(withItemFields(record, request.AnyItem, false)) }
	if err := item.apply(ctx, stored, saveUnready); err != nil {
		return err
	}
	return put(withItemFields(stored, request.AnyItem, true))
}

// shouldWait returns the value of an item's wait field, which defaults to true.
func shouldWait(wait *bool) bool { return wait == nil || *wait }

func (d Deployer) waitForReady(ctx context.Context, wait *bool, refs []api.ObjectRef) error {
	if !shouldWait(wait) {
		return nil
	}
	readiness := d.Kube.NewReadinessCheck(refs).Within(d.Deadline)
	return d.Poll(func() error { return readiness.Check(ctx) })
}
