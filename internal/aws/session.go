// Package aws is eksflow's AWS client. It opens sessions, checks the account, limits the call rate, passes every
// write through the fence and the delete guard, and classifies AWS's errors.
package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"k8s.io/utils/lru"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// DefaultRate is the default limit on calls per second to one account and region.
const DefaultRate = 10

const (
	// maxSessions is several times the number of runs on one worker. An evicted session costs one call to reopen.
	maxSessions        = 1000
	sessionTTL         = 24 * time.Hour
	maxFinishedUpdates = 50_000
	// versionsTTL is short compared with the days between EKS releases.
	versionsTTL     = 5 * time.Minute
	maxVersionLists = 400
)

// Pool holds one worker's sessions, and the caches and rate limiters that they share.
type Pool struct {
	base  aws.Config
	rate  float64
	meter Meter

	sessions        *cache
	versions        *cache
	finishedUpdates *lru.Cache

	mu       sync.Mutex
	limiters map[accountRegion]*rateLimiter
}

type accountRegion struct{ account, region string }

// Session is one identity in one region.
type Session struct {
	Account string
	// Principal is the assumed role's ARN, or the worker's own as STS reports it.
	Principal string
	EKS       *eks.Client

	config          aws.Config
	versions        *cache
	finishedUpdates *lru.Cache
}

// NewPool loads the standard AWS configuration. It makes no call.
func NewPool(ctx context.Context, callsPerSecond float64, meter Meter) (*Pool, error) {
	base, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(newHTTPClient()), config.WithRetryer(newRetryer),
		config.WithCredentialsCacheOptions(refreshEarly), config.WithAppID("eksflow"))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	base.Credentials = annotatedProvider{base.Credentials, "the worker has no usable AWS credentials", CredentialsFix}
	base.APIOptions = append(base.APIOptions, countCalls(meter))
	return &Pool{
		base: base, rate: callsPerSecond, meter: meter,
		sessions:        newCache(maxSessions, sessionTTL),
		versions:        newCache(maxVersionLists, versionsTTL),
		finishedUpdates: lru.New(maxFinishedUpdates),
		limiters:        map[accountRegion]*rateLimiter{},
	}, nil
}

// OwnAccount returns the account of the worker's own credentials.
func (p *Pool) OwnAccount(ctx context.Context) (string, error) {
	session, err := p.Session(ctx, api.ClusterRef{Region: cmp.Or(p.base.Region, "us-east-1")}, "")
	if err != nil {
		return "", err
	}
	return session.Account, nil
}

// Session returns the session for a cluster, or an error if it is not in the expected account. The name is the role
// session name, and is unused without a role.
func (p *Pool) Session(ctx context.Context, ref api.ClusterRef, name string) (*Session, error) {
	key := []string{ref.Region}
	if role := ref.AssumeRole; role != nil {
		key = append(key, role.RoleARN, role.ExternalID, name)
	}
	session, err := getOrLoad(ctx, p.sessions, key, func(ctx context.Context) (*Session, error) {
		if ref.AssumeRole == nil {
			return p.openOwnSession(ctx, ref.Region)
		}
		return p.openRoleSession(ctx, ref.Region, *ref.AssumeRole, name)
	})
	if err != nil {
		return nil, err
	}
	if ref.Account != "" && ref.Account != session.Account {
		return nil, problem.New(problem.Refused,
			"cluster.account: expected %s, but the worker acts as %s in account %s; correct the account, "+
				"or assume a role in it",
			ref.Account, session.Principal, session.Account)
	}
	return session, nil
}

// openOwnSession opens a session with the worker's own credentials. Its call to STS is not rate limited, because the
// limiter depends on the account that it returns.
func (p *Pool) openOwnSession(ctx context.Context, region string) (*Session, error) {
	caller, err := sts.NewFromConfig(p.base, func(o *sts.Options) { o.Region = region }).
		GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, err
	}
	location := accountRegion{aws.ToString(caller.Account), region}
	return p.newSession(location, aws.ToString(caller.Arn), p.guardedConfig(location)), nil
}

func (p *Pool) openRoleSession(ctx context.Context, region string, role api.AssumeRole, name string) (*Session, error) {
	roleARN, err := arn.Parse(role.RoleARN)
	if err != nil {
		return nil, problem.New(problem.BadInput, "cluster.assumeRole.roleArn: %v", err)
	}
	location := accountRegion{roleARN.AccountID, region}
	cfg := p.guardedConfig(location)
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role.RoleARN,
		func(o *stscreds.AssumeRoleOptions) {
			// One hour is the longest duration that every role allows, and the limit for role chaining.
			o.Duration = time.Hour
			o.RoleSessionName = name
			if role.ExternalID != "" {
				o.ExternalID = &role.ExternalID
			}
		})
	cfg.Credentials = annotatedProvider{
		aws.NewCredentialsCache(provider, refreshEarly), "the worker cannot assume " + role.RoleARN, trustFix,
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, err
	}
	return p.newSession(location, role.RoleARN, cfg), nil
}

// guardedConfig returns the worker's configuration with the rate limiter, the fence and the delete guard added.
func (p *Pool) guardedConfig(location accountRegion) aws.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limiters[location] == nil {
		p.limiters[location] = newRateLimiter(p.rate)
	}
	cfg := p.base.Copy()
	cfg.Region = location.region
	cfg.HTTPClient = guardedClient{next: cfg.HTTPClient, limiter: p.limiters[location], meter: p.meter}
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), sendWritesOnce, guardDeletes)
	return cfg
}

func (p *Pool) newSession(location accountRegion, principal string, cfg aws.Config) *Session {
	return &Session{
		Account: location.account, Principal: principal, EKS: eks.NewFromConfig(cfg),
		config: cfg, versions: p.versions, finishedUpdates: p.finishedUpdates,
	}
}

// Config returns the session's SDK configuration. A client made from it is rate limited, fenced and guarded.
func (s *Session) Config() aws.Config { return s.config.Copy() }

// configFor returns the session's SDK configuration for another region, or for its own if region is empty.
func (s *Session) configFor(region string) aws.Config {
	cfg := s.config.Copy()
	if region != "" {
		cfg.Region = region
	}
	return cfg
}

// EC2 returns an EC2 client.
func (s *Session) EC2() *ec2.Client { return ec2.NewFromConfig(s.config) }

// ELB returns a client for Classic Load Balancers.
func (s *Session) ELB() *elb.Client { return elb.NewFromConfig(s.config) }

// ELBv2 returns a client for target groups, and Application and Network Load Balancers.
func (s *Session) ELBv2() *elbv2.Client { return elbv2.NewFromConfig(s.config) }

// IAM returns an IAM client.
func (s *Session) IAM() *iam.Client { return iam.NewFromConfig(s.config) }

// Region returns the session's region.
func (s *Session) Region() string { return s.config.Region }

// ClusterARN returns the ARN that a cluster has, or would have.
func (s *Session) ClusterARN(name string) string {
	caller, _ := arn.Parse(s.Principal) // It comes from STS.
	return arn.ARN{
		Partition: caller.Partition, Service: "eks", Region: s.Region(), AccountID: s.Account,
		Resource: "cluster/" + name,
	}.String()
}
