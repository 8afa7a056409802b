// Package cloud makes AWS clients: credentials, the account guard, the rate
// budget and the fence on writes.
package cloud

import (
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// DefaultRate is the budget of calls a second to one account and region.
const DefaultRate = 10

// Pool holds one worker's sessions.
type Pool struct {
	base aws.Config
	rate rate.Limit

	mu       sync.Mutex
	sessions map[sessionKey]*Session
	budgets  map[budgetKey]*rate.Limiter
}

type sessionKey struct {
	region string
	role   spec.AssumeRole
}

type budgetKey struct{ account, region string }

// Session is one identity in one region.
type Session struct {
	Account string
	// Principal is the caller's ARN, as STS reports it.
	Principal string
	EKS       *eks.Client

	config aws.Config
	// finished holds updates that can no longer change. EKS lists only IDs, so
	// finding the running one would otherwise cost a call for every past one.
	finished *lru.Cache
}

// NewPool reads the standard AWS settings. It makes no call.
func NewPool(ctx context.Context, callsPerSecond float64) (*Pool, error) {
	base, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(newHTTPClient()), config.WithRetryer(newRetryer), config.WithAppID("eksflow"))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	base.Credentials = explained{base.Credentials, "the worker has no usable AWS credentials"}
	return &Pool{
		base: base, rate: rate.Limit(callsPerSecond),
		sessions: map[sessionKey]*Session{}, budgets: map[budgetKey]*rate.Limiter{},
	}, nil
}

// Session returns the session for a cluster, provided that it is in the expected account.
func (p *Pool) Session(ctx context.Context, ref spec.ClusterRef) (*Session, error) {
	key := sessionKey{region: ref.Region}
	if ref.AssumeRole != nil {
		key.role = *ref.AssumeRole
	}
	p.mu.Lock()
	session := p.sessions[key]
	p.mu.Unlock()
	if session == nil {
		var err error
		if session, err = p.open(ctx, key); err != nil {
			return nil, err
		}
	}
	if ref.Account != "" && ref.Account != session.Account {
		return nil, problem.New(problem.BadInput,
			"cluster.account: expected %s, but the worker acts as %s in account %s; correct the account, or assume a role in it",
			ref.Account, session.Principal, session.Account)
	}
	return session, nil
}

func (p *Pool) open(ctx context.Context, key sessionKey) (*Session, error) {
	cfg := p.base.Copy()
	cfg.Region = key.region
	if key.role.RoleARN != "" {
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), key.role.RoleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = "eksflow"
			if key.role.ExternalID != "" {
				o.ExternalID = &key.role.ExternalID
			}
		})
		cfg.Credentials = explained{aws.NewCredentialsCache(role, refreshEarly), "the worker cannot assume " + key.role.RoleARN}
	}
	caller, err := sts.NewFromConfig(cfg).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, err
	}
	session := &Session{Account: aws.ToString(caller.Account), Principal: aws.ToString(caller.Arn), finished: lru.New(20_000)}

	p.mu.Lock()
	defer p.mu.Unlock()
	scope := budgetKey{session.Account, key.region}
	if p.budgets[scope] == nil {
		p.budgets[scope] = rate.NewLimiter(p.rate, max(1, int(p.rate)))
	}
	cfg.HTTPClient = guardedClient{next: cfg.HTTPClient, budget: p.budgets[scope]}
	cfg.APIOptions = append(cfg.APIOptions, sendWritesOnce)
	session.config, session.EKS = cfg, eks.NewFromConfig(cfg)
	p.sessions[key] = session
	return session, nil
}
