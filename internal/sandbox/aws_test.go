package sandbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const (
	invalidParameter = "InvalidParameterException"
	inUse            = "ResourceInUseException"
	notFound         = "ResourceNotFoundException"
)

func TestBadCredentialsAreRefused(t *testing.T) {
	unknown := configFor("dummy", "dummy", "")
	forged := configFor(testSandbox.env["AWS_ACCESS_KEY_ID"], "wrong", "")
	_, err := eks.NewFromConfig(unknown).ListClusters(t.Context(), nil)
	requireAPIError(t, err, "UnrecognizedClientException", "security token")
	_, err = eks.NewFromConfig(forged).ListClusters(t.Context(), nil)
	requireAPIError(t, err, "InvalidSignatureException", "does not match")
	_, err = sts.NewFromConfig(unknown).GetCallerIdentity(t.Context(), nil)
	requireAPIError(t, err, "InvalidClientTokenId", "security token")
}

func TestClustersBelongToOneAccountAndRegion(t *testing.T) {
	stranger := assumeRole(t, "arn:aws:iam::999999999999:role/ops/deploy")
	who, err := sts.NewFromConfig(stranger).GetCallerIdentity(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, "arn:aws:sts::999999999999:assumed-role/deploy/test", *who.Arn)

	in := &eks.DescribeClusterInput{Name: new(sharedCluster)}
	_, err = eks.NewFromConfig(stranger).DescribeCluster(t.Context(), in)
	requireAPIError(t, err, notFound, "No cluster found for name: shared")
	_, err = eksClient().DescribeCluster(t.Context(), in, func(o *eks.Options) { o.Region = "eu-west-1" })
	requireAPIError(t, err, notFound, "No cluster found")

	require.NoError(t,
		testSandbox.SetBehavior(t.Context(), "absent", scenario.Behavior{NotFoundAsClientError: new(true)}))
	_, err = eksClient().DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("absent")})
	requireAPIError(t, err, "ClientException", "No cluster found")
}

func TestListsArePaginated(t *testing.T) {
	var names []string
	for pages := eks.NewDescribeAddonVersionsPaginator(eksClient(),
		&eks.DescribeAddonVersionsInput{MaxResults: new(int32(1))}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		require.NoError(t, err)
		require.Len(t, page.Addons, 1)
		names = append(names, *page.Addons[0].AddonName)
	}
	require.ElementsMatch(t,
		[]string{"vpc-cni", "coredns", "kube-proxy", "aws-ebs-csi-driver", "eks-pod-identity-agent", "metrics-server"},
		names)

	_, err := eksClient().ListClusters(t.Context(), &eks.ListClustersInput{NextToken: new("made-up")})
	requireAPIError(t, err, invalidParameter, "nextToken")
	_, err = eksClient().ListClusters(t.Context(), &eks.ListClustersInput{MaxResults: new(int32(101))})
	requireAPIError(t, err, invalidParameter, "maxResults")
}

func TestUnsupportedVersionsAreListedOnlyOnRequest(t *testing.T) {
	for includeAll, want := range map[bool]int{false: 7, true: 9} {
		out, err := eksClient().
			DescribeClusterVersions(t.Context(), &eks.DescribeClusterVersionsInput{IncludeAll: &includeAll})
		require.NoError(t, err)
		require.Len(t, out.ClusterVersions, want)
	}
}

func TestBadUpdatesAreRefused(t *testing.T) {
	for want, in := range map[string]eks.UpdateClusterVersionInput{
		"between 33 and 126":             {Version: new("1.34"), ClientRequestToken: new("short")},
		"update from 1.33 to 1.35":       {Version: new("1.35")},
		"update from 1.33 to 1.33":       {Version: new("1.33")},
		"only an in-place upgrade":       {Version: new("1.32"), Force: true},
		"Nodegroups old must be updated": {Version: new("1.34")},
	} {
		in.Name = new(sharedCluster)
		_, err := eksClient().UpdateClusterVersion(t.Context(), &in)
		requireAPIError(t, err, invalidParameter, want)
	}
	for want, in := range map[string]eks.UpdateNodegroupVersionInput{
		"greater than the cluster's": {NodegroupName: new("web"), Version: new("1.34")},
		"update from 1.33 to 1.31":   {NodegroupName: new("web"), Version: new("1.31")},
		"1.32 or earlier":            {NodegroupName: new("old")},
	} {
		in.ClusterName = new(sharedCluster)
		_, err := eksClient().UpdateNodegroupVersion(t.Context(), &in)
		requireAPIError(t, err, invalidParameter, want)
	}
	_, err := eksClient().CreateNodegroup(t.Context(), &eks.CreateNodegroupInput{
		ClusterName: new(sharedCluster), NodegroupName: new("al2"), AmiType: "AL2_x86_64", NodeRole: new(roleARN),
		Subnets: subnets,
	})
	requireAPIError(t, err, invalidParameter, "1.32 or earlier")
	_, err = eksClient().
		CreateAddon(t.Context(),
			&eks.CreateAddonInput{
				ClusterName: new(sharedCluster), AddonName: new("kube-proxy"), AddonVersion: new("v1.34.0-eksbuild.2"),
			})
	requireAPIError(t, err, invalidParameter, "Addon version specified is not supported")
}

func TestUnimplementedOperationsReturnAnError(t *testing.T) {
	_, err := eksClient().ListEksAnywhereSubscriptions(t.Context(), nil)
	requireAPIError(t, err, "UnsupportedOperationException", "does not implement")
}

func TestCallFaultsHitOnlyWhatTheyMatch(t *testing.T) {
	arn, config := newUser(t, "unlucky")
	list := func(ctx context.Context) error {
		_, err := eks.NewFromConfig(config).ListClusters(ctx, nil)
		return err
	}
	id, _ := addFault(t, scenario.Fault{Kind: scenario.Throttle, Principal: arn, Skip: 1, Times: 1})
	require.NoError(t, list(t.Context()))
	describeCluster(t, sharedCluster)
	requireAPIError(t, list(t.Context()), "ThrottlingException", "Rate exceeded")
	require.NoError(t, list(t.Context()))
	hits, err := testSandbox.FaultHits(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, 1, hits)

	addFault(t, scenario.Fault{Kind: scenario.Reset, Principal: arn, Times: 1})
	require.ErrorContains(t, list(t.Context()), "connection reset")
	addFault(t, scenario.Fault{Kind: scenario.HangReply, Principal: arn})
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, list(ctx), context.DeadlineExceeded)

	var statuses []int
	for _, call := range readJournal(t, journal.CallsFile, func(c journal.Call) bool { return c.Principal == arn }) {
		statuses = append(statuses, call.Status)
	}
	require.Equal(t, []int{200, 429, 200, 0, 200}, statuses)
}

func TestBadConfigUpdatesAreRefused(t *testing.T) {
	logsOff := &types.Logging{ClusterLogging: []types.LogSetup{{Enabled: new(false), Types: []types.LogType{"api"}}}}
	for want, in := range map[string]eks.UpdateClusterConfigInput{
		"Only one type": {
			ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets, EndpointPrivateAccess: new(true)},
		},
		"No changes needed":      {Logging: logsOff},
		"already at the desired": {ResourcesVpcConfig: &types.VpcConfigRequest{EndpointPublicAccess: new(true)}},
		"Unsupported authentication": {
			AccessConfig: &types.UpdateAccessConfigRequest{AuthenticationMode: "CONFIG_MAP"},
		},
		"fully enabled": {ComputeConfig: &types.ComputeConfigRequest{Enabled: new(true)}},
	} {
		in.Name = new(sharedCluster)
		_, err := eksClient().UpdateClusterConfig(t.Context(), &in)
		requireAPIError(t, err, invalidParameter, want)
	}
	_, err := eksClient().DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: new(sharedCluster)})
	requireAPIError(t, err, inUse, "Cluster has nodegroups attached")
}

func TestConfigUpdatesAreKept(t *testing.T) {
	ctx, name := t.Context(), new(sharedCluster)
	updateClusterConfig(t, eks.UpdateClusterConfigInput{
		Name: name, Logging: &types.Logging{
			ClusterLogging: []types.LogSetup{{Enabled: new(true), Types: []types.LogType{"audit"}}},
		},
	})
	updateClusterConfig(t, eks.UpdateClusterConfigInput{
		Name: name, ResourcesVpcConfig: &types.VpcConfigRequest{SecurityGroupIds: []string{"sg-1"}},
	})
	updateClusterConfig(t, eks.UpdateClusterConfigInput{
		Name: name, ResourcesVpcConfig: &types.VpcConfigRequest{EndpointPrivateAccess: new(true)},
	})
	updateClusterConfig(t, eks.UpdateClusterConfigInput{
		Name: name, UpgradePolicy: &types.UpgradePolicyRequest{SupportType: "STANDARD"},
	})
	encrypt := func() (*eks.AssociateEncryptionConfigOutput, error) {
		return eksClient().AssociateEncryptionConfig(ctx,
			&eks.AssociateEncryptionConfigInput{ClusterName: name, EncryptionConfig: []types.EncryptionConfig{
				{
					Resources: []string{"secrets"},
					Provider:  &types.Provider{KeyArn: new("arn:aws:kms:us-west-2:123456789012:key/1")},
				},
			}})
	}
	id := must(encrypt())(t).Update.Id
	must(eksClient().
		TagResource(ctx,
			&eks.TagResourceInput{
				ResourceArn: describeCluster(t, sharedCluster).Arn, Tags: map[string]string{"team": "a"},
			}))(t)
	waitForUpdate(t, eks.DescribeUpdateInput{Name: name, UpdateId: id})
	_, err := encrypt()
	requireAPIError(t, err, invalidParameter, "already enabled")

	c := describeCluster(t, sharedCluster)
	require.Equal(t, []types.LogType{"audit"}, c.Logging.ClusterLogging[0].Types)
	require.Len(t, c.Logging.ClusterLogging[1].Types, 4)
	require.Equal(t, []string{"sg-1"}, c.ResourcesVpcConfig.SecurityGroupIds)
	require.True(t, c.ResourcesVpcConfig.EndpointPrivateAccess && c.ResourcesVpcConfig.EndpointPublicAccess)
	require.Equal(t, map[string]string{"team": "a"}, c.Tags)
}

func TestFailedCreatesCanBeDeleted(t *testing.T) {
	ctx := t.Context()
	name := new(sharedCluster)
	part := "metrics-server"
	addFault(t, scenario.Fault{Kind: scenario.FailOperation, Cluster: sharedCluster, Resource: part, Times: 2})
	must(eksClient().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: name, AddonName: &part}))(t)
	must(eksClient().
		CreateNodegroup(ctx,
			&eks.CreateNodegroupInput{
				ClusterName: name, NodegroupName: &part, NodeRole: new(roleARN), Subnets: subnets,
			}))(t)
	waitForAddon(t, sharedCluster, part, types.AddonStatusCreateFailed)
	waitForNodegroup(t, sharedCluster, part, types.NodegroupStatusCreateFailed)
	must(eksClient().DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: name, AddonName: &part, Preserve: true}))(t)
	group := must(eksClient().
		DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: name, NodegroupName: &part}))(t).Nodegroup
	require.Equal(t, types.NodegroupIssueCodeNodeCreationFailure, group.Health.Issues[0].Code)
	waitForAddon(t, sharedCluster, part, "")
	waitForNodegroup(t, sharedCluster, part, "")
}
