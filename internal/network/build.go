package network

import (
	"context"
	"slices"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// ListingDelay is how long a create whose reply was lost gets to show in EC2's lists, before it is sent again.
	ListingDelay = 20 * time.Second
	// maxListingDelay is how long EC2 may deny knowing an ID that it has given out.
	maxListingDelay = 5 * time.Minute
)

// Request is one part to create or finish.
type Request struct {
	Cluster string
	Want    plan.NetworkIntent
	// IDs has the parts that the plan found, and those that the run has created since.
	IDs plan.NetworkIDs
	// Token is the same for every attempt.
	Token *string
	// IsRetry is set if an earlier attempt may have sent the create.
	IsRetry bool
}

// Builder makes one part of a network, over as many polls as that takes.
type Builder struct {
	Request
	client *ec2.Client
	// id is set once the part is known, whether or not EC2 lists it yet.
	id string
	// sentAt is the latest time at which a create may have been sent without an answer.
	began, sentAt time.Time
}

// NewBuilder returns a Builder for one attempt.
func NewBuilder(request Request) *Builder {
	b := &Builder{Request: request, id: request.IDs[request.Want.Name], began: time.Now()}
	if request.IsRetry {
		b.sentAt = b.began
	}
	return b
}

// Poll returns the part's ID once it is finished, and until then a problem.NotYet.
func (b *Builder) Poll(ctx context.Context, session *aws.Session) (string, error) {
	b.client = session.EC2()
	part, err := b.find(ctx, session.ClusterARN(b.Cluster))
	if err == nil && part == nil && b.id == "" {
		if err = b.create(ctx); err == nil {
			part, err = b.find(ctx, session.ClusterARN(b.Cluster))
		}
	}
	switch {
	case err != nil:
	case part == nil:
		err = b.awaitListing(ctx, plan.PartRef{Kind: b.Want.Kind, ID: b.id})
	case part.Pending:
		err = problem.Await("%s to be available", part.PartRef)
	default:
		err = b.finish(ctx, *part)
	}
	if (aws.IsAnyNotFound(err) || aws.IsAlreadyThere(err)) && time.Since(b.began) < maxListingDelay {
		reason, _ := aws.RefusalReason(err)
		err = problem.Await("EC2's reads to catch up with its writes (%s)", reason)
	}
	return b.id, err
}

// find returns the part, by its ID if that is known and otherwise by its tags. It returns nil if EC2 lists none.
func (b *Builder) find(ctx context.Context, clusterARN string) (*plan.NetworkPart, error) {
	filters := b.inVPC()
	if slices.Contains(taggedKinds, b.Want.Kind) {
		filters = tagFilter(clusterARN)
	}
	parts, err := listers[b.Want.Kind](ctx, b.client, filters)
	if err != nil {
		return nil, err
	}
	found := plan.Network{Parts: slices.DeleteFunc(parts, func(p plan.NetworkPart) bool {
		return !plan.IsCreatedFor(clusterARN, p.Tags) || p.Name != b.Want.Name
	})}
	for i, part := range found.Parts {
		switch {
		case part.Deleting: // It still has the address.
			return nil, problem.Await("the earlier %s to be gone", part.PartRef)
		case b.id == "" && !part.Pending && part.VPC+part.ForeignUser != "", part.ID == b.id:
			b.id = part.ID
			return &found.Parts[i], nil
		}
	}
	if b.id == "" && len(found.Parts) > 0 {
		b.id = found.Parts[0].ID
	}
	return found.ByID(b.id), nil
}

func (b *Builder) inVPC() []types.Filter { return aws.Filter("vpc-id", b.IDs[plan.VPCName]) }

// awaitListing explains a part that has an ID and is not listed: it is too new, has failed, or was deleted.
func (b *Builder) awaitListing(ctx context.Context, part plan.PartRef) error {
	if part.Kind == api.AWSNATGateway {
		gateways, err := describeNATGateways(ctx, b.client, aws.Filter("nat-gateway-id", part.ID))
		if err != nil {
			return err
		}
		if len(gateways) > 0 && gateways[0].State == types.NatGatewayStateFailed {
			return problem.New(problem.Failed, "%s has failed: %s: %s. AWS removes it by itself. "+
				"Fix that, and run again for a new one", part, awssdk.ToString(gateways[0].FailureCode),
				awssdk.ToString(gateways[0].FailureMessage))
		}
	}
	if time.Since(b.began) > maxListingDelay {
		return problem.New(problem.Failed, "%s was deleted during the run; run again to plan from what is there", part)
	}
	return problem.Await("EC2 to list %s", part)
}

// create sends the create, unless an earlier one may yet show. A subnet needs no such care, since its block is unique
// in the VPC, and the other kinds in a VPC have a token.
func (b *Builder) create(ctx context.Context) (err error) {
	if slices.Contains(taggedKinds, b.Want.Kind) && time.Since(b.sentAt) < ListingDelay {
		return problem.Await("EC2 to list the %s, in case an earlier attempt created it", b.Want.Kind)
	}
	b.id, err = b.send(ctx)
	if aws.IsThrottled(err) { // Nothing was created, so the next try need not wait.
		return problem.Await("EC2 to accept another request")
	}
	b.sentAt = time.Now()
	return err
}

func (b *Builder) send(ctx context.Context) (id string, _ error) {
	want, vpc := b.Want, b.IDs[plan.VPCName]
	tags := func(kind types.ResourceType) []types.TagSpecification {
		return []types.TagSpecification{{ResourceType: kind, Tags: aws.EC2Tags(want.Tags)}}
	}
	switch want.Kind {
	case api.AWSVPC:
		out, err := b.client.CreateVpc(ctx,
			&ec2.CreateVpcInput{CidrBlock: &want.CIDR, TagSpecifications: tags(types.ResourceTypeVpc)})
		return idOr(err, func() *string { return out.Vpc.VpcId })
	case api.AWSInternetGateway:
		out, err := b.client.CreateInternetGateway(ctx,
			&ec2.CreateInternetGatewayInput{TagSpecifications: tags(types.ResourceTypeInternetGateway)})
		return idOr(err, func() *string { return out.InternetGateway.InternetGatewayId })
	case api.AWSSubnet:
		out, err := b.client.CreateSubnet(ctx, &ec2.CreateSubnetInput{
			VpcId: &vpc, CidrBlock: &want.CIDR, AvailabilityZone: &want.Zone,
			TagSpecifications: tags(types.ResourceTypeSubnet),
		})
		return idOr(err, func() *string { return out.Subnet.SubnetId })
	case api.AWSAddress:
		out, err := b.client.AllocateAddress(ctx, &ec2.AllocateAddressInput{
			Domain: types.DomainTypeVpc, TagSpecifications: tags(types.ResourceTypeElasticIp),
		})
		return idOr(err, func() *string { return out.AllocationId })
	case api.AWSNATGateway:
		out, err := b.client.CreateNatGateway(ctx, &ec2.CreateNatGatewayInput{
			SubnetId: new(b.IDs[want.Subnets[0]]), AllocationId: new(b.IDs[want.Address]), ClientToken: b.Token,
			TagSpecifications: tags(types.ResourceTypeNatgateway),
		})
		return idOr(err, func() *string { return out.NatGateway.NatGatewayId })
	case api.AWSRouteTable:
		out, err := b.client.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{
			VpcId: &vpc, ClientToken: b.Token, TagSpecifications: tags(types.ResourceTypeRouteTable),
		})
		return idOr(err, func() *string { return out.RouteTable.RouteTableId })
	default:
		return "", problem.New(problem.Failed, "eksflow cannot create a %s", want.Kind)
	}
}

// idOr reads the ID from a reply, unless the call failed.
func idOr(err error, id func() *string) (string, error) {
	if err != nil {
		return "", err
	}
	return awssdk.ToString(id()), nil
}
