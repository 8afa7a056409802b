package network

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func tagsOf(cluster, name string) string {
	xml := "<tagSet>"
	arn := "arn:aws:eks:us-west-2:" + awstest.Account + ":cluster/" + cluster
	for key, value := range plan.CreatedTags(arn, name, nil) {
		xml += fmt.Sprintf("<item><key>%s</key><value>%s</value></item>", key, value)
	}
	return xml + "</tagSet>"
}

func addressOf(cluster, id string) string {
	return "<addressesSet><item><allocationId>" + id + "</allocationId>" + tagsOf(cluster, "a") +
		"</item></addressesSet>"
}

func TestAnAddressIsAllocatedOnceHoweverLateItIsListed(t *testing.T) {
	for name, test := range map[string]struct {
		isRetry  bool
		failure  *awstest.Error
		requests int
	}{
		"a first attempt":                  {requests: 1},
		"a retry, after a lost reply":      {isRetry: true},
		"an error that may hide a success": {failure: &awstest.Error{Status: 500, Code: "InternalError"}, requests: 1},
		"throttling, which creates nothing": {
			failure: &awstest.Error{Status: 503, Code: "RequestLimitExceeded"}, requests: 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := awstest.New(t)
			server.Respond("DescribeAddresses", addressOf("other", "eipalloc-0"))
			server.Handle("AllocateAddress", func(awstest.Request) (string, *awstest.Error) {
				return "<allocationId>eipalloc-1</allocationId>", test.failure
			})
			ctx, session := awstest.WriteContext(t, guard.Approval{}), server.Session()
			b := NewBuilder(Request{
				Cluster: "shop", Want: plan.NetworkIntent{Kind: api.AWSAddress, Name: "a"}, IsRetry: test.isRetry,
			})
			for range 3 {
				_, err := b.Poll(ctx, session)
				require.Error(t, err)
			}
			server.Respond("DescribeAddresses", addressOf("shop", "eipalloc-1"))
			id, err := b.Poll(ctx, session)
			require.NoError(t, err)
			require.Equal(t, "eipalloc-1", id)
			require.Len(t, server.Requests("AllocateAddress"), test.requests)
		})
	}
}

func TestARetryCreatesWhatNeverShowsAndExplainsAQuota(t *testing.T) {
	server := awstest.New(t)
	server.Respond("DescribeVpcs", "")
	server.Fail("CreateVpc", http.StatusBadRequest, "VpcLimitExceeded", "The maximum number of VPCs has been reached.")
	b := NewBuilder(Request{Cluster: "shop", Want: plan.NetworkIntent{Kind: api.AWSVPC, Name: "vpc"}, IsRetry: true})
	b.sentAt = time.Now().Add(-ListingDelay)
	_, err := b.Poll(awstest.WriteContext(t, guard.Approval{}), server.Session())
	require.ErrorContains(t, aws.Classify(err, aws.Caller{}), `raise "VPCs per Region" in Service Quotas`)
}

func TestAFailedNATGatewayEndsTheStepWithItsCause(t *testing.T) {
	server := awstest.New(t)
	server.Respond("CreateNatGateway", "<natGateway><natGatewayId>nat-1</natGatewayId></natGateway>")
	server.Respond("DescribeNatGateways", "<natGatewaySet><item><natGatewayId>nat-1</natGatewayId>"+
		"<state>failed</state><failureCode>InsufficientFreeAddressesInSubnet</failureCode>"+tagsOf("shop", "n")+
		"</item></natGatewaySet>")
	want := plan.NetworkIntent{Kind: api.AWSNATGateway, Name: "n", Subnets: []string{"s"}}
	_, err := NewBuilder(Request{Cluster: "shop", Want: want, Token: new("token")}).
		Poll(awstest.WriteContext(t, guard.Approval{}), server.Session())
	require.ErrorAs(t, err, new(*problem.Error))
	require.ErrorContains(t, err, "NAT gateway nat-1 has failed: InsufficientFreeAddressesInSubnet")
	require.Equal(t, "token", server.Requests("CreateNatGateway")[0].Form.Get("ClientToken"))
}

func TestOnlyOrdinaryZonesThatEKSAcceptsAreOffered(t *testing.T) {
	server := awstest.New(t)
	var items string
	for _, zone := range [][4]string{
		{"b", "use1-az1", "availability-zone", "available"}, {"a", "use1-az3", "availability-zone", "available"},
		{"bos", "use1-bos1-az1", "local-zone", "available"}, {"wl", "use1-wl1", "wavelength-zone", "available"},
		{"c", "use1-az2", "availability-zone", "constrained"},
	} {
		items += fmt.Sprintf("<item><zoneName>%s</zoneName><zoneId>%s</zoneId><zoneType>%s</zoneType>"+
			"<zoneState>%s</zoneState></item>", zone[0], zone[1], zone[2], zone[3])
	}
	server.Respond("DescribeAvailabilityZones", "<availabilityZoneInfo>"+items+"</availabilityZoneInfo>")
	zones, err := acceptedZones(t.Context(), server.Session().EC2())
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, zones)
}

func TestARemoverDeletesOnlyWhatIsApprovedAndReportsARefusal(t *testing.T) {
	server := awstest.New(t)
	server.Respond("DescribeVpcs", "")
	server.Respond("DescribeInternetGateways", "")
	server.Respond("DescribeAddresses", addressOf("shop", "eipalloc-1"))
	server.Fail("ReleaseAddress", http.StatusBadRequest, "InvalidIPAddress.InUse", "in use")
	session := server.Session()
	remover := &Remover{Cluster: "shop", Choose: func(n plan.Network) []plan.NetworkPart { return n.Parts }}
	_, err := remover.Pass(awstest.WriteContext(t, guard.Approval{}), session, false)
	require.ErrorContains(t, err, "withheld the delete of Elastic IP address eipalloc-1")

	ctx := awstest.WriteContext(t,
		guard.Approval{Keys: []string{guard.Key(guard.AWSRef(api.AWSAddress, "eipalloc-1"))}})
	_, err = remover.Pass(ctx, session, true)
	require.ErrorAs(t, err, new(*problem.NotYet))
	left, err := remover.Pass(ctx, session, true)
	require.NoError(t, err)
	require.Equal(t, []api.Survivor{{Kind: api.AWSAddress, ID: "eipalloc-1", Reason: "InvalidIPAddress.InUse: in use"}},
		left)
}
