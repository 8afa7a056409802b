package network

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// removalOrder puts each kind before the kinds that it depends on.
var removalOrder = []api.AWSResourceKind{
	api.AWSNATGateway, api.AWSAddress, api.AWSSubnet, api.AWSRouteTable, api.AWSInternetGateway, api.AWSVPC,
}

// Remover deletes parts of a cluster's network, one kind after another. It deletes only what still has eksflow's tags.
type Remover struct {
	Cluster string
	// Choose returns the parts to delete, from those that exist.
	Choose func(plan.Network) []plan.NetworkPart
	// DropsRoutes first deletes the default routes to a NAT gateway, for a network that stays.
	DropsRoutes bool

	// refusals has AWS's last reason for not deleting each part, by ID.
	refusals map[string]string
}

// Named returns a Remover's Choose for the parts that a plan names.
func Named(removal plan.NetworkRemoval) func(plan.Network) []plan.NetworkPart {
	return func(n plan.Network) []plan.NetworkPart {
		return slices.DeleteFunc(slices.Clone(n.Parts), func(p plan.NetworkPart) bool {
			return !slices.Contains(removal.Parts, p.PartRef)
		})
	}
}

// Pass sends one round of deletes, and returns a problem.NotYet while any part is left. Once expired, or once a delete
// is denied, it returns what is left instead.
func (r *Remover) Pass(ctx context.Context, session *aws.Session, expired bool) (left []api.Survivor, _ error) {
	network, err := Read(ctx, session, r.Cluster)
	if err != nil {
		return nil, err
	}
	pending := slices.DeleteFunc(r.Choose(network), func(part plan.NetworkPart) bool {
		if part.ForeignUser != "" {
			left = append(left, api.Survivor{Kind: part.Kind, ID: part.ID, Reason: part.ForeignUser + " now uses it"})
		}
		return part.ForeignUser != ""
	})
	if len(pending) == 0 {
		return left, nil
	}
	slices.SortStableFunc(pending, func(a, b plan.NetworkPart) int {
		return slices.Index(removalOrder, a.Kind) - slices.Index(removalOrder, b.Kind)
	})
	// A timeout that expired while no worker was up still gets one round.
	giveUp := expired && r.refusals != nil && r.refusals[pending[0].ID] != ""
	awaited, denied, err := r.deleteFirstKind(ctx, session.EC2(), network, pending)
	switch {
	case err != nil:
		return nil, err
	case !giveUp && !denied:
		return nil, problem.Await("these to be gone: %s", text.JoinFirst(awaited, 3))
	}
	for _, part := range pending {
		reason := cmp.Or(r.refusals[part.ID], "it cannot go before "+pending[0].String())
		left = append(left, api.Survivor{Kind: part.Kind, ID: part.ID, Reason: reason})
	}
	return left, nil
}

// deleteFirstKind sends the deletes for the parts that depend on no other, and describes each for the wait.
func (r *Remover) deleteFirstKind(
	ctx context.Context, client *ec2.Client, network plan.Network, pending []plan.NetworkPart,
) (awaited []string, denied bool, _ error) {
	if r.refusals == nil {
		r.refusals = map[string]string{}
	}
	for _, part := range pending {
		if part.Kind != pending[0].Kind {
			break
		}
		err := r.delete(ctx, client, network, part)
		reason, refused := aws.RefusalReason(err)
		switch {
		case err == nil, aws.IsAnyNotFound(err):
			reason = ""
		case !refused:
			return nil, false, err
		}
		denied = denied || aws.IsDenied(err)
		reason = text.Truncate(reason, 300)
		r.refusals[part.ID] = cmp.Or(reason, "it was still being deleted")
		awaited = append(awaited, strings.TrimSuffix(part.String()+": "+reason, ": "))
	}
	return awaited, denied, nil
}

func (r *Remover) delete(ctx context.Context, client *ec2.Client, n plan.Network, part plan.NetworkPart) (err error) {
	switch part.Kind {
	case api.AWSNATGateway:
		return r.deleteNATGateway(ctx, client, n, part)
	case api.AWSAddress:
		_, err = client.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: &part.ID})
	case api.AWSSubnet:
		_, err = client.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: &part.ID})
	case api.AWSRouteTable:
		return deleteRouteTable(ctx, client, part)
	case api.AWSInternetGateway:
		if part.VPC != "" {
			_, err = client.DetachInternetGateway(ctx,
				&ec2.DetachInternetGatewayInput{InternetGatewayId: &part.ID, VpcId: &part.VPC})
		}
		if err == nil {
			_, err = client.DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: &part.ID})
		}
	case api.AWSVPC:
		_, err = client.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: &part.ID})
	default:
		err = problem.New(problem.Failed, "eksflow cannot delete %s", part.PartRef)
	}
	return err
}

func (r *Remover) deleteNATGateway(
	ctx context.Context, client *ec2.Client, n plan.Network, part plan.NetworkPart,
) error {
	if part.Deleting {
		return nil
	}
	for _, table := range n.Of(api.AWSRouteTable) {
		if r.DropsRoutes && table.Routes[plan.DefaultRoute] == part.ID {
			in := &ec2.DeleteRouteInput{RouteTableId: &table.ID, DestinationCidrBlock: new(plan.DefaultRoute)}
			if _, err := client.DeleteRoute(ctx, in); err != nil {
				return err
			}
		}
	}
	_, err := client.DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: &part.ID})
	return err
}

// deleteRouteTable first ends any association that has outlasted its subnet.
func deleteRouteTable(ctx context.Context, client *ec2.Client, table plan.NetworkPart) error {
	for _, subnet := range spec.SortedKeys(table.Associations) {
		in := &ec2.DisassociateRouteTableInput{AssociationId: new(table.Associations[subnet])}
		if _, err := client.DisassociateRouteTable(ctx, in); aws.IgnoreAnyNotFound(err) != nil {
			return err
		}
	}
	_, err := client.DeleteRouteTable(ctx, &ec2.DeleteRouteTableInput{RouteTableId: &table.ID})
	return err
}
