// Package network adds to the EC2 API the rules of a VPC that moto lacks: what takes time, what is idempotent, and what
// cannot be deleted while something else uses it.
package network

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/sandbox/accounts"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// Service implements awsapi.Service for EC2.
type Service struct {
	Moto     awsapi.Moto
	Accounts *accounts.Registry
	// Next serves the calls that the rules allow.
	Next awsapi.Service
	// ClusterInterfaces returns the interfaces that EKS has now for its clusters and their nodes.
	ClusterInterfaces func(awsapi.Scope) []Interface

	// regions maps an awsapi.Scope to its *region.
	regions sync.Map
}

// region is one account's network in one region.
type region struct {
	*Service
	scope awsapi.Scope
	ec2   *ec2.Client
	// changed is set once a caller has changed the network. Until then no rule can apply, and calls take no lock.
	changed atomic.Bool

	// mu is held for a whole call, so that nothing comes between a check and its write.
	mu       sync.Mutex
	gateways map[string]*natGateway
	// held has the interfaces that a service holds, by ID.
	held map[string]Interface
	// createdAt has the time at which each resource was created, or zero once it has propagated.
	createdAt   map[string]time.Time
	deletedVPCs []string
	// replies is keyed by operation and client token.
	replies map[[2]string]firstCall
}

func (s *Service) region(scope awsapi.Scope) *region {
	stored, known := s.regions.Load(scope)
	if !known {
		stored, _ = s.regions.LoadOrStore(scope, &region{
			Service: s, scope: scope, ec2: ec2.NewFromConfig(s.Moto.Config(scope.Account, scope.Region)),
			gateways: map[string]*natGateway{}, held: map[string]Interface{}, createdAt: map[string]time.Time{},
			replies: map[[2]string]firstCall{},
		})
	}
	return stored.(*region)
}

// request is a call that has the region's lock.
type request struct {
	*region
	ctx  context.Context
	form url.Values
	// forward executes the call with no further rule.
	forward func() (awsapi.Reply, error)
}

// checks holds the rules that only refuse a call.
var checks = map[string]func(request) error{
	"CreateVpc":              request.checkVPCQuota,
	"CreateSubnet":           request.checkSubnetZone,
	"AttachInternetGateway":  request.checkAttach,
	"DetachInternetGateway":  request.checkDetach,
	"CreateRoute":            request.checkRouteTarget,
	"ReplaceRoute":           request.checkRouteTarget,
	"AssociateRouteTable":    request.checkAssociation,
	"DeleteRouteTable":       request.checkNotMainTable,
	"AllocateAddress":        request.checkAddressQuota,
	"ReleaseAddress":         request.checkAddressUnused,
	"DisassociateAddress":    request.checkAddressNotHeld,
	"DeleteNetworkInterface": request.checkInterfaceUnused,
	"CreateSecurityGroup":    request.checkVPCIsNamed,
	"RunInstances":           request.checkVPCIsNamed,
	"DeleteSecurityGroup":    request.checkNotDefaultGroup,
}

// handlers holds the operations that do more than moto does.
var handlers = map[string]func(request) (awsapi.Reply, error){
	"CreateNatGateway":          request.createNATGateway,
	"DeleteNatGateway":          request.deleteNATGateway,
	"DescribeNatGateways":       request.describeNATGateways,
	"CreateRouteTable":          request.createRouteTable,
	"DescribeRouteTables":       request.describeRouteTables,
	"DescribeNetworkInterfaces": request.describeInterfaces,
	"DescribeNetworkAcls":       request.describeACLs,
	"DeleteSubnet":              request.deleteSubnet,
	"DeleteVpc":                 request.deleteVPC,
}

var networkOperation = regexp.MustCompile(`Vpc|Subnet|Gateway|Route|Address`)

// Route implements awsapi.Service.
func (s *Service) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
	forward := s.Next.Route(call)
	return func() (awsapi.Reply, error) {
		r := s.region(call.Scope())
		if call.Write && networkOperation.MatchString(call.Operation) {
			r.changed.Store(true)
		}
		if !r.changed.Load() && !s.Accounts.IsEmpty(call.Caller.Account) {
			return forward()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		call := call.Detached()
		return request{r, call.HTTP.Context(), call.Form(), s.Next.Route(call)}.serve(call.Operation)
	}
}

func (r request) serve(operation string) (awsapi.Reply, error) {
	if err := r.advanceNATGateways(r.ctx); err != nil {
		return awsapi.Reply{}, err
	}
	hidden, err := r.hiddenIDs(r.ctx)
	if err == nil {
		err = r.checkVisible(hidden)
	}
	if check := checks[operation]; err == nil && check != nil {
		err = check(r)
	}
	if err != nil {
		return awsapi.Reply{}, err
	}
	serve := r.forward
	if handle := handlers[operation]; handle != nil {
		serve = func() (awsapi.Reply, error) { return handle(r) }
	}
	reply, err := serve()
	if err != nil || reply.Status != http.StatusOK {
		return reply, err
	}
	r.noteCreated(operation, reply)
	return withoutHidden(operation, reply, hidden)
}

// firstCall is the first call with a client token.
type firstCall struct {
	parameters string
	reply      awsapi.Reply
}

// once returns the first reply to a repeated client token, and otherwise calls create.
func (r request) once(create func() (awsapi.Reply, error)) (awsapi.Reply, error) {
	token, parameters := r.form.Get("ClientToken"), r.form.Encode()
	key := [2]string{r.form.Get("Action"), token}
	switch first, repeated := r.replies[key]; {
	case len(token) > 64:
		return awsapi.Reply{}, refuse("InvalidParameterValue", "The client token must have at most 64 characters.")
	case repeated && first.parameters != parameters:
		return awsapi.Reply{}, refuse("IdempotentParameterMismatch",
			"The client token has already been used with different parameters.")
	case repeated:
		return first.reply, nil
	}
	reply, err := create()
	if err == nil && reply.Status == http.StatusOK && token != "" {
		r.replies[key] = firstCall{parameters, reply}
	}
	return reply, err
}

func refuse(code, format string, args ...any) error {
	return awsapi.Errorf(http.StatusBadRequest, code, format, args...)
}

func hasDependencies(kind, id string) error {
	return refuse("DependencyViolation", "The %s '%s' has dependencies and cannot be deleted.", kind, id)
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}
