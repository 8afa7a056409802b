package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/problem"
)

// workerState is what a worker took from the command that started it.
type workerState struct {
	// Principal is a user or a role, whatever the session.
	Principal string `json:"principal"`
	Version   string `json:"version"`
	// Key is a digest of the access key's ID. It is empty for credentials that renew themselves.
	Key string `json:"key,omitempty"`
	// Environment is a digest too.
	Environment string `json:"environment"`
}

// caller is the worker that this command would start.
type caller struct {
	account string
	workerState
}

// The account goes into file names.
var accountID = regexp.MustCompile(`^[0-9]{12}$`)

func identify(ctx context.Context, region string) (*caller, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	unusable := func(err error) error {
		return problem.New(problem.BadInput, "the worker takes this terminal's AWS credentials, which do not work: %v\nLog in, or set AWS_PROFILE", err)
	}
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, unusable(err)
	}
	settings.Region = cmp.Or(region, settings.Region, "us-east-1")
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, unusable(err)
	}
	who, err := sts.NewFromConfig(settings).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, unusable(err)
	}
	c := &caller{account: aws.ToString(who.Account), workerState: workerState{
		Principal: cloud.IAMPrincipal(aws.ToString(who.Arn)), Version: buildinfo.Version(),
		Environment: digest(slices.Sorted(slices.Values(environWithout("_=", "OLDPWD=")))...),
	}}
	if !accountID.MatchString(c.account) {
		return nil, unusable(fmt.Errorf("STS gave the account as %.40q", c.account))
	}
	if !credentials.CanExpire {
		c.Key = digest(credentials.AccessKeyID)
	}
	return c, nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}
