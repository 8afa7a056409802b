// Package control is the client of a running sandbox's control API, through
// which tests add clusters, users and faults. Its calls are not journalled.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Prefix is where the control API lives on the sandbox's AWS endpoint.
const Prefix = "/_sandbox/"

// Identity is an IAM user that the sandbox knows.
type Identity struct {
	ARN             string `json:"arn"`
	AccessKeyID     string `json:"accessKeyId"`
	SecretAccessKey string `json:"secretAccessKey"`
}

// Client controls one sandbox.
type Client struct {
	endpoint string
}

// New returns a client for the sandbox whose AWS_ENDPOINT_URL is endpoint.
func New(endpoint string) *Client {
	return &Client{endpoint: strings.TrimSuffix(endpoint, "/")}
}

// AddCluster starts a cluster. It returns once the cluster and its add-ons are ACTIVE, its nodes are Ready, and its
// manifests are applied with their Deployments available.
func (c *Client) AddCluster(ctx context.Context, cluster scenario.Cluster) error {
	return c.call(ctx, http.MethodPost, "clusters", cluster, nil)
}

// RemoveCluster stops and removes every cluster with the given name. It succeeds if there is none.
func (c *Client) RemoveCluster(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, "clusters/"+url.PathEscape(name), nil, nil)
}

// AddSelfManagedNodes adds nodes without waiting for them. They join once their role is mapped as a node, and are
// NotReady whenever it is not.
func (c *Client) AddSelfManagedNodes(ctx context.Context, cluster, roleARN string, count int) error {
	return c.call(ctx, http.MethodPost, "clusters/"+url.PathEscape(cluster)+"/nodes",
		scenario.SelfManagedNodes{RoleARN: roleARN, Count: count}, nil)
}

// AddAutoScalingGroup gives an active cluster a self-managed group, as a scenario would.
func (c *Client) AddAutoScalingGroup(ctx context.Context, cluster string, group scenario.AutoScalingGroup) error {
	return c.call(ctx, http.MethodPost, "clusters/"+url.PathEscape(cluster)+"/autoScalingGroups", group, nil)
}

// SetCapacity replaces the limits on what a cluster's self-managed groups can launch. The zero value lifts them.
func (c *Client) SetCapacity(ctx context.Context, cluster string, capacity scenario.Capacity) error {
	return c.call(ctx, http.MethodPut, "clusters/"+url.PathEscape(cluster)+"/capacity", capacity, nil)
}

// SetBehavior merges the fields that are set into the behaviour of a cluster,
// which need not exist yet. An empty name changes the default for all clusters.
func (c *Client) SetBehavior(ctx context.Context, cluster string, behavior scenario.Behavior) error {
	return c.call(ctx, http.MethodPatch, "behavior?cluster="+url.QueryEscape(cluster), behavior, nil)
}

// SetInsights replaces a cluster's injected insights. They appear after its next refresh.
func (c *Client) SetInsights(ctx context.Context, cluster string, insights ...scenario.Insight) error {
	return c.call(ctx, http.MethodPut, "clusters/"+url.PathEscape(cluster)+"/insights", insights, nil)
}

// PublishImages makes a release of the node images the newest in one region.
func (c *Client) PublishImages(ctx context.Context, release scenario.ImageRelease) error {
	return c.call(ctx, http.MethodPost, "images", release, nil)
}

// PublishAddon adds a version to an add-on in one region.
func (c *Client) PublishAddon(ctx context.Context, release scenario.AddonRelease) error {
	return c.call(ctx, http.MethodPost, "addons", release, nil)
}

// AddFault activates a fault and returns its ID.
func (c *Client) AddFault(ctx context.Context, fault scenario.Fault) (id string, err error) {
	err = c.call(ctx, http.MethodPost, "faults", fault, &id)
	return id, err
}

// RemoveFault ends a fault and releases whatever it holds. Its hits can still be read.
func (c *Client) RemoveFault(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodDelete, "faults/"+url.PathEscape(id), nil, nil)
}

// FaultHits counts the calls that a fault has hit.
func (c *Client) FaultHits(ctx context.Context, id string) (int, error) {
	var hits int
	err := c.call(ctx, http.MethodGet, "faults/"+url.PathEscape(id)+"/hits", nil, &hits)
	return hits, err
}

// WaitForHold waits until a fault is holding a request, or the reply to a request that has taken effect.
func (c *Client) WaitForHold(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodGet, "faults/"+url.PathEscape(id)+"/holding", nil, nil)
}

// AddUser creates an IAM user in the default account. It has no Kubernetes access unless it is a cluster's creator.
func (c *Client) AddUser(ctx context.Context, name string) (Identity, error) {
	return c.AddUserIn(ctx, "", name)
}

// AddUserIn is like AddUser, in any account.
func (c *Client) AddUserIn(ctx context.Context, account, name string) (Identity, error) {
	var identity Identity
	err := c.call(ctx, http.MethodPut, "users/"+url.PathEscape(name)+"?account="+url.QueryEscape(account), nil,
		&identity)
	return identity, err
}

// AddEmptyAccount makes an account that has not been used an empty one. A second call replaces its behaviour.
func (c *Client) AddEmptyAccount(ctx context.Context, account scenario.Account) error {
	return c.call(ctx, http.MethodPut, "emptyAccounts", account, nil)
}

// SetRole replaces a role's external ID and session lifetime.
func (c *Client) SetRole(ctx context.Context, role scenario.Role) error {
	return c.call(ctx, http.MethodPut, "roles", role, nil)
}

// Kubeconfig returns an administrator's kubeconfig for a cluster's API server. It bypasses the public endpoint, faults
// and the journal, and stays valid across upgrades.
func (c *Client) Kubeconfig(ctx context.Context, cluster string) ([]byte, error) {
	var config string
	err := c.call(ctx, http.MethodGet, "clusters/"+url.PathEscape(cluster)+"/kubeconfig", nil, &config)
	return []byte(config), err
}

func (c *Client) call(ctx context.Context, method, path string, in, out any) error {
	if err := c.roundTrip(ctx, method, path, in, out); err != nil {
		return fmt.Errorf("sandbox: %s %s: %w", method, path, err)
	}
	return nil
}

func (c *Client) roundTrip(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.endpoint+Prefix+path, &body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", resp.Status, bytes.TrimSpace(reply))
	case out == nil:
		return nil
	}
	return json.Unmarshal(reply, out)
}
