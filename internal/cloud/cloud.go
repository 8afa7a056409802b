// Package cloud makes AWS clients: credentials, the account guard, the rate
// budget and the fence on writes.
package cloud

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
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"k8s.io/utils/lru"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// DefaultRate is the budget of calls a second to one account and region.
const DefaultRate = 10

const (
	// maxSessions is several times the runs that one worker has going. One that is dropped costs a call to reopen.
	maxSessions = 1000
	maxFinished = 50_000
)

// Pool holds one worker's sessions.
type Pool struct {
	base  aws.Config
	rate  float64
	meter Meter

	sessions *memo[sessionKey, *Session]
	finished *lru.Cache
	offers   offers

	mu      sync.Mutex
	budgets map[scope]*budget
}

type sessionKey struct {
	region string
	role   spec.AssumeRole
	name   string
}

type scope struct{ account, region string }

// Session is one identity in one region.
type Session struct {
	Account string
	// Principal is the assumed role's ARN, or the worker's own as STS reports it.
	Principal string
	EKS       *eks.Client

	config   aws.Config
	finished finishedUpdates
	offers   offers
}

// finishedUpdates is one scope's share of the updates that can no longer change. EKS
// lists only IDs, so finding the running one would otherwise cost a call for every past one.
type finishedUpdates struct {
	all   *lru.Cache
	scope scope
}

type updateKey struct {
	scope scope
	id    string
}

func (f finishedUpdates) Get(id string) (*types.Update, bool) {
	value, _ := f.all.Get(updateKey{f.scope, id})
	update, ok := value.(*types.Update)
	return update, ok
}

func (f finishedUpdates) Add(id string, update *types.Update) {
	f.all.Add(updateKey{f.scope, id}, update)
}

// NewPool reads the standard AWS settings. It makes no call.
func NewPool(ctx context.Context, callsPerSecond float64, meter Meter) (*Pool, error) {
	base, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(newHTTPClient()), config.WithRetryer(newRetryer),
		config.WithCredentialsCacheOptions(refreshEarly), config.WithAppID("eksflow"))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	base.Credentials = explained{base.Credentials, "the worker has no usable AWS credentials", CredentialsFix}
	base.APIOptions = append(base.APIOptions, metered(meter))
	return &Pool{
		base: base, rate: callsPerSecond, meter: meter, budgets: map[scope]*budget{},
		sessions: newMemo[sessionKey, *Session](maxSessions, forever), finished: lru.New(maxFinished), offers: newOffers(),
	}, nil
}

// OwnAccount asks STS whose the worker's own credentials are.
func (p *Pool) OwnAccount(ctx context.Context) (string, error) {
	session, err := p.Session(ctx, spec.ClusterRef{Region: cmp.Or(p.base.Region, "us-east-1")}, "")
	if err != nil {
		return "", err
	}
	return session.Account, nil
}

// Session returns the session for a cluster, provided that it is in the expected account.
// The name is the role session's, and is not used without a role.
func (p *Pool) Session(ctx context.Context, ref spec.ClusterRef, name string) (*Session, error) {
	key, open := sessionKey{region: ref.Region}, p.openOwn
	if ref.AssumeRole != nil {
		key.role, key.name, open = *ref.AssumeRole, name, p.openRole
	}
	session, err := p.sessions.get(ctx, key, func() (*Session, error) { return open(ctx, key) })
	if err != nil {
		return nil, err
	}
	if ref.Account != "" && ref.Account != session.Account {
		return nil, problem.New(problem.Refused,
			"cluster.account: expected %s, but the worker acts as %s in account %s; correct the account, or assume a role in it",
			ref.Account, session.Principal, session.Account)
	}
	return session, nil
}

// openOwn makes the one call that no budget covers, since its answer is the account.
func (p *Pool) openOwn(ctx context.Context, key sessionKey) (*Session, error) {
	caller, err := sts.NewFromConfig(p.base, func(o *sts.Options) { o.Region = key.region }).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, err
	}
	where := scope{aws.ToString(caller.Account), key.region}
	return p.newSession(where, aws.ToString(caller.Arn), p.guarded(where)), nil
}

func (p *Pool) openRole(ctx context.Context, key sessionKey) (*Session, error) {
	role, err := arn.Parse(key.role.RoleARN)
	if err != nil {
		return nil, problem.New(problem.BadInput, "cluster.assumeRole.roleArn: %v", err)
	}
	where := scope{role.AccountID, key.region}
	cfg := p.guarded(where)
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), key.role.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		// An hour is the most that every role allows, and that one role may get from another.
		o.RoleSessionName, o.Duration = key.name, time.Hour
		if key.role.ExternalID != "" {
			o.ExternalID = &key.role.ExternalID
		}
	})
	cfg.Credentials = explained{aws.NewCredentialsCache(provider, refreshEarly), "the worker cannot assume " + key.role.RoleARN, trustFix}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, err
	}
	return p.newSession(where, key.role.RoleARN, cfg), nil
}

// guarded is the worker's own settings, under a scope's budget and behind the fence.
func (p *Pool) guarded(where scope) aws.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.budgets[where] == nil {
		p.budgets[where] = newBudget(p.rate)
	}
	cfg := p.base.Copy()
	cfg.Region = where.region
	cfg.HTTPClient = guardedClient{next: cfg.HTTPClient, budget: p.budgets[where], meter: p.meter}
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), sendWritesOnce, guardDeletes)
	return cfg
}

func (p *Pool) newSession(where scope, principal string, cfg aws.Config) *Session {
	return &Session{
		Account: where.account, Principal: principal, EKS: eks.NewFromConfig(cfg),
		config: cfg, finished: finishedUpdates{p.finished, where}, offers: p.offers,
	}
}
