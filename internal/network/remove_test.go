package network

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestARouteTableFirstLosesOnlyTheAssociationsThatThePlanNames(t *testing.T) {
	for name, test := range map[string]struct {
		listed   string
		failure  *awstest.Error
		wantErr  string
		wantLeft []api.Survivor
	}{
		"one that outlasts its subnet": {listed: "rtbassoc-1"},
		"one that is listed, but gone": {
			listed:  "rtbassoc-1",
			failure: &awstest.Error{Status: http.StatusBadRequest, Code: "InvalidAssociationID.NotFound"},
		},
		"one made after the plan": {listed: "rtbassoc-2", wantErr: "withheld the delete of route table association"},
		"one that IAM denies": {
			listed:   "rtbassoc-1",
			failure:  &awstest.Error{Status: http.StatusForbidden, Code: "UnauthorizedOperation", Message: "no"},
			wantLeft: []api.Survivor{{Kind: api.AWSRouteTable, ID: "rtb-1", Reason: "UnauthorizedOperation: no"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := awstest.New(t)
			for _, empty := range []string{
				"DescribeInternetGateways", "DescribeAddresses", "DescribeSubnets", "DescribeNatGateways",
			} {
				server.Respond(empty, "")
			}
			server.Respond("DescribeVpcs",
				"<vpcSet><item><vpcId>vpc-1</vpcId>"+tagsOf("shop", "vpc")+"</item></vpcSet>")
			server.Respond("DescribeRouteTables", "<routeTableSet><item><routeTableId>rtb-1</routeTableId>"+
				"<associationSet><item><subnetId>subnet-1</subnetId><routeTableAssociationId>"+test.listed+
				"</routeTableAssociationId></item></associationSet>"+tagsOf("shop", "r")+"</item></routeTableSet>")
			var writes []string
			server.Handle("DisassociateRouteTable", func(r awstest.Request) (string, *awstest.Error) {
				writes = append(writes, r.Form.Get("AssociationId"))
				return "", test.failure
			})
			server.Handle("DeleteRouteTable", func(r awstest.Request) (string, *awstest.Error) {
				writes = append(writes, r.Form.Get("RouteTableId"))
				return "", nil
			})
			_, deletions := plan.RemovalOf([]plan.NetworkPart{{
				PartRef:      plan.PartRef{Kind: api.AWSRouteTable, ID: "rtb-1"},
				Associations: map[string]string{"subnet-1": "rtbassoc-1"},
			}})
			ctx := awstest.WriteContext(t, plan.GuardApproval(plan.NewDeletes(deletions)))
			remover := &Remover{
				Cluster: "shop", Choose: func(n plan.Network) []plan.NetworkPart { return n.Of(api.AWSRouteTable) },
			}

			left, err := remover.Pass(ctx, server.Session(), false)
			switch {
			case test.wantErr != "":
				require.ErrorContains(t, err, test.wantErr)
				require.Empty(t, writes)
			case test.wantLeft != nil:
				require.NoError(t, err)
				require.Equal(t, test.wantLeft, left)
				require.Equal(t, []string{"rtbassoc-1"}, writes)
			default:
				require.ErrorAs(t, err, new(*problem.NotYet))
				require.Equal(t, []string{"rtbassoc-1", "rtb-1"}, writes)
			}
		})
	}
}
