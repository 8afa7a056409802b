package observe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"os"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadTeardownState reads everything that a teardown could delete, whatever state the cluster is in.
func (c *Cluster) ReadTeardownState(
	ctx context.Context, options api.TeardownOptions, noKubeAccess bool,
) (teardown.State, error) {
	r, err := c.readClusterForTeardown(ctx, options, noKubeAccess)
	if err != nil {
		return r, err
	}
	if r.AWSResources, err = sweep.List(ctx, c.AWS, c.Name); err != nil {
		return r, err
	}
	// An older driver's volumes have no tag that names the cluster.
	known := func(id string) bool {
		return slices.ContainsFunc(r.AWSResources, func(a teardown.AWSResource) bool { return a.ID == id })
	}
	untagged, err := sweep.Volumes(ctx, c.AWS, slices.DeleteFunc(teardown.EBSVolumeIDs(r.Volumes), known))
	if err != nil {
		return r, err
	}
	r.AWSResources = append(r.AWSResources, untagged...)
	if err := c.readLoadBalancerProtection(ctx, &r); err != nil {
		return r, err
	}
	if err := c.readCreated(ctx, &r); err != nil {
		return r, err
	}
	r.FoundRelated, err = sweep.FindRelated(ctx, c.AWS, c.Name, r.Related(options))
	return r, err
}

func (c *Cluster) readLoadBalancerProtection(ctx context.Context, r *teardown.State) error {
	for _, balancer := range r.LoadBalancers() {
		protected, err := sweep.HasDeletionProtection(ctx, c.AWS, balancer)
		switch {
		case aws.IsDenied(err):
			r.ProtectionDenied = true
			return nil
		case err != nil:
			return err
		case protected:
			r.Protected = append(r.Protected, balancer)
		}
	}
	return nil
}

func (c *Cluster) readClusterForTeardown(
	ctx context.Context, options api.TeardownOptions, noKubeAccess bool,
) (r teardown.State, err error) {
	r.Name, r.NoKubeAccess = c.Name, true
	described, err := c.Describe(ctx)
	switch {
	case aws.IsNotFound(err):
		return r, nil
	case err != nil:
		return r, err
	case described.Status != types.ClusterStatusActive && described.Status != types.ClusterStatusUpdating &&
		described.Status != types.ClusterStatusCreating:
		// The cluster is empty, or EKS would not be deleting it.
		r.Live = liveOf(described, nil, nil)
		r.NoKubeAccess = true
		return r, nil
	}
	if r.Live, err = c.ReadLive(ctx, noKubeAccess); err != nil || described.Status == types.ClusterStatusCreating {
		return r, err
	}
	if r.Capabilities, err = c.AWS.CapabilityNames(ctx, c.Name); err != nil {
		return r, err
	}
	if r.HostsWorker, err = c.hostsWorker(ctx, described, noKubeAccess); err != nil || noKubeAccess {
		return r, err
	}
	r.KubeState, err = cleanup.New(c.kube, 0).Observe(ctx, options)
	return r, err
}

// hostsWorker reports whether this worker runs on the cluster. It compares the CA that its own pod trusts, or else
// looks for its pod by name.
func (c *Cluster) hostsWorker(ctx context.Context, described *types.Cluster, noKubeAccess bool) (bool, error) {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return false, nil
	}
	if own, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"); err == nil &&
		described.CertificateAuthority != nil {
		ca, err := base64.StdEncoding.DecodeString(awssdk.ToString(described.CertificateAuthority.Data))
		return len(ca) > 0 &&
			(bytes.Contains(own, bytes.TrimSpace(ca)) || bytes.Contains(ca, bytes.TrimSpace(own))), err
	}
	host, err := os.Hostname()
	if err != nil || noKubeAccess {
		return false, err
	}
	named := fields.OneTermEqualSelector("metadata.name", cmp.Or(os.Getenv("HOSTNAME"), host))
	pods, err := c.kube.Typed().CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: named.String()})
	return err == nil && len(pods.Items) > 0, err
}
