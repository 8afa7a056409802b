// Package observe reads a live cluster into the types that the planner takes.
package observe

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// Cluster gives one activity attempt access to a cluster, through both AWS and Kubernetes.
type Cluster struct {
	Name string
	AWS  *aws.Session
	// Pinned, if set, is the identity of the cluster that the run began with.
	Pinned api.ClusterIdentity

	// described is the last description. Kube reuses it, since the endpoint never changes.
	described *types.Cluster
	kube      *kube.Client
	// instanceImages has the image of each instance that ReadNodeImages has seen.
	instanceImages map[string]ami.Image
	// checkedAt is when the cluster's identity was last confirmed. Helm writes from several goroutines.
	checkedAt atomic.Pointer[time.Time]
}

// IdentityOf returns what distinguishes a cluster from others with the same name.
func IdentityOf(described *types.Cluster) api.ClusterIdentity {
	return api.ClusterIdentity{ARN: awssdk.ToString(described.Arn), CreatedAt: awssdk.ToTime(described.CreatedAt).UTC()}
}

// IssuerOf returns a cluster's OIDC issuer without the scheme, as IAM writes it. It is empty while there is none.
func IssuerOf(described *types.Cluster) string {
	if described.Identity == nil || described.Identity.Oidc == nil {
		return ""
	}
	return strings.TrimPrefix(awssdk.ToString(described.Identity.Oidc.Issuer), "https://")
}

// Describe describes the cluster. It returns an error if the pinned cluster has been recreated.
func (c *Cluster) Describe(ctx context.Context) (*types.Cluster, error) {
	described, err := c.describePinned(ctx)
	if err == nil {
		c.described = described
	}
	return described, err
}

// identityCheckTTL is how long one check of the identity stays valid. EKS needs minutes to delete a cluster and create
// another.
const identityCheckTTL = 10 * time.Second

// CheckPinned returns an error if the pinned cluster has been recreated. It passes if there is no cluster, as during a
// sweep.
func (c *Cluster) CheckPinned(ctx context.Context) error {
	if at := c.checkedAt.Load(); c.Pinned.ARN == "" || at != nil && time.Since(*at) < identityCheckTTL {
		return nil
	}
	_, err := c.describePinned(ctx)
	if aws.IsNotFound(err) {
		c.checkedAt.Store(new(time.Now()))
		return nil
	}
	return err
}

func (c *Cluster) describePinned(ctx context.Context) (*types.Cluster, error) {
	described, err := c.AWS.Cluster(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	if created := IdentityOf(described).CreatedAt; c.Pinned.ARN != "" && !created.Equal(c.Pinned.CreatedAt) {
		return nil, problem.New(problem.Refused,
			"cluster %s was deleted and made again since this run began; start a new run if you mean the new one",
			c.Name)
	}
	c.checkedAt.Store(new(time.Now()))
	return described, nil
}

// Kube returns the Kubernetes client, and connects on first use. The client lasts as long as that first ctx.
func (c *Cluster) Kube(ctx context.Context) (*kube.Client, error) {
	if c.kube != nil {
		return c.kube, nil
	}
	if !hasEndpoint(c.described) {
		if _, err := c.Describe(ctx); err != nil {
			return nil, err
		}
	}
	described := c.described
	if !hasEndpoint(described) {
		return nil, problem.Await("cluster %s, which is %s, to have an endpoint", c.Name, described.Status)
	}
	ca, err := base64.StdEncoding.DecodeString(awssdk.ToString(described.CertificateAuthority.Data))
	if err != nil {
		return nil, fmt.Errorf("read the cluster's certificate authority: %w", err)
	}
	c.kube, err = kube.Connect(ctx, kube.Endpoint{
		URL: *described.Endpoint, CA: ca,
		Token: func(ctx context.Context) (string, error) { return c.AWS.KubernetesToken(ctx, c.Name) },
	})
	return c.kube, err
}

func hasEndpoint(described *types.Cluster) bool {
	return described != nil && described.Endpoint != nil && described.CertificateAuthority != nil
}

// Close ends the attempt's connections.
func (c *Cluster) Close() {
	if c.kube != nil {
		c.kube.Close()
	}
}
