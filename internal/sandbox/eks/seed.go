package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

// seed is a scenario's cluster, with its add-ons resolved against the catalogue and its manifests parsed.
type seed struct {
	scenario.Cluster
	addons    []workloads.Addon
	manifests []*unstructured.Unstructured
}

// CheckCluster returns the error that AddCluster would reject a cluster with, without starting anything.
func CheckCluster(versions catalog.Catalog, spec scenario.Cluster) error {
	_, err := resolveSeed(versions, spec)
	return err
}

// resolveSeed validates a scenario's cluster and resolves it. It accepts any add-on version, since a real cluster can
// have one that EKS no longer offers.
func resolveSeed(versions catalog.Catalog, spec scenario.Cluster) (seed, error) {
	out := seed{Cluster: spec}
	err := spec.Validate()
	if err != nil {
		return out, err
	}
	for i, a := range spec.Addons {
		workload := workloads.Addon{
			Name: a.Name, Version: cmp.Or(a.Version, versions.DefaultAddonVersion(a.Name, spec.Version)),
			RoleARN: a.ServiceAccountRoleARN,
		}
		if workload.Version == "" {
			return out, fmt.Errorf("addons[%d]: the catalogue has no default version of %q for Kubernetes %s; "+
				"check the name, or set version", i, a.Name, spec.Version)
		}
		if workload.Values, err = workloads.ParseValues(a.ConfigurationValues); err != nil {
			return out, fmt.Errorf("addons[%d].configurationValues: want a JSON or YAML object: %w", i, err)
		}
		out.addons = append(out.addons, workload)
	}
	if out.manifests, err = workloads.Parse(spec.Manifests); err != nil {
		return out, fmt.Errorf("manifests: %w", err)
	}
	return out, nil
}

// AddCluster starts a cluster outside the EKS API, with no delays, faults or journal entries, and returns when all of
// it is up. The cluster is in its creator's account.
func (s *Service) AddCluster(ctx context.Context, spec scenario.Cluster) error {
	content, err := resolveSeed(s.config.Catalog, spec)
	if err != nil {
		return err
	}
	creator, ok := iam.ParsePrincipal(cmp.Or(spec.Creator, s.config.DefaultCreator))
	if !ok {
		return fmt.Errorf("creator: %q is not the ARN of an IAM user or role", spec.Creator)
	}
	if s.config.Accounts.IsEmpty(creator.Account) {
		return fmt.Errorf("creator: account %s is empty, so it has no subnets or roles for a starting cluster",
			creator.Account)
	}
	key := clusterKey{creator.Account, cmp.Or(spec.Region, DefaultRegion), spec.Name}
	settings := clusterSettings{
		Name: spec.Name, Version: spec.Version, RoleARN: seedRole(key, "eks-cluster").ARN,
		VPC:           vpcConfig{SubnetIDs: seedSubnets(key)},
		Access:        accessConfig{Mode: cmp.Or(access.Mode(spec.AuthenticationMode), access.APIAndConfigMap)},
		UpgradePolicy: upgradePolicy{SupportType: spec.SupportType},
		Tags:          spec.Tags,
	}
	if spec.AutoMode {
		settings.Compute = seedAutoMode(key)
		settings.Storage.Block.Enabled = true
		settings.Network.LoadBalancing.Enabled = true
	}
	settings.setDefaults()
	settings.Logging = logging{}.with(logging{})

	newPlane, populate := s.newDedicatedPlane, s.populate
	if spec.WatchCache {
		newPlane = s.newCachingPlane
	}
	if spec.Light {
		newPlane = s.lightPlaneFactory(spec.NodeGroups)
		populate = s.populateLight
	}

	done := make(chan error, 1)
	s.mu.Lock()
	c, err := s.register(key, settings, creator.ARN, newPlane)
	if err == nil {
		s.behaviors[spec.Name] = s.behaviors[spec.Name].Merge(spec.Behavior)
		c.tasks.Go(func() { done <- populate(c.ctx, c, content) })
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.remove(func(other *cluster) bool { return other == c })
	}
	return err
}

func seedRole(key clusterKey, name string) iam.Principal {
	return iam.Principal{
		ARN: "arn:aws:iam::" + key.account + ":role/" + name, Account: key.account, Name: name, IsRole: true,
	}
}

func (s *Service) populate(ctx context.Context, c *cluster, content seed) error {
	if err := s.boot(ctx, c, content.Version); err != nil {
		return err
	}
	// Create profiles before any pod, since Fargate schedules only new pods.
	for _, profile := range content.FargateProfiles {
		if err := s.seedProfile(ctx, c, profile); err != nil {
			return fmt.Errorf("Fargate profile %s: %w", profile.Name, err) //nolint:staticcheck // a name
		}
	}
	// Install add-ons before the nodes, which need vpc-cni to be Ready.
	if err := s.seedAddons(ctx, c, content); err != nil {
		return err
	}
	if err := s.seedNodes(ctx, c, content); err != nil {
		return err
	}
	// Wait for system pods first, since a webhook in the manifests might reject them.
	if err := c.workloads.WaitForRollouts(ctx, "", 2*time.Minute); err != nil {
		return err
	}
	if len(content.manifests) > 0 {
		if err := c.workloads.Apply(ctx, content.manifests); err != nil {
			return fmt.Errorf("manifests: %w", err)
		}
		if err := c.workloads.WaitForRollouts(ctx, "", time.Minute); err != nil {
			return fmt.Errorf("manifests: %w", err)
		}
	}
	return s.activateSeeded(ctx, c, content)
}

// activateSeeded marks a scenario's cluster ACTIVE, with its add-ons and insights.
func (s *Service) activateSeeded(ctx context.Context, c *cluster, content seed) error {
	seen := c.listNodes(ctx, time.Minute)
	s.mu.Lock()
	defer s.mu.Unlock()
	c.insights.injected = content.Insights
	s.evaluateInsights(c, seen)
	for i, workload := range content.addons {
		if !content.SelfManagedAddons || !slices.Contains(workloads.CoreAddons, workload.Name) {
			a := c.newAddon(workload.Name, workload.Version)
			a.shape.Status = active
			a.shape.RoleARN = workload.RoleARN
			a.shape.Values = content.Addons[i].ConfigurationValues
			c.addons[workload.Name] = a
		}
	}
	return s.activate(c)
}

func (s *Service) seedAddons(ctx context.Context, c *cluster, content seed) error {
	unlisted := slices.DeleteFunc(slices.Clone(workloads.CoreAddons), func(name string) bool {
		return slices.ContainsFunc(content.addons, func(a workloads.Addon) bool { return a.Name == name })
	})
	if err := s.bootstrapDefaults(ctx, c, content.Version, unlisted); err != nil {
		return err
	}
	for _, workload := range content.addons {
		if err := s.bootstrap(ctx, c, workload); err != nil {
			return fmt.Errorf("add-on %s: %w", workload.Name, err)
		}
	}
	return nil
}
