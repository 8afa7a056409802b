package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// CredentialsError is a failure to get credentials, before any call was signed with them.
type CredentialsError struct {
	Summary string
	Cause   error
	// Fix is a sentence that tells the operator what to do.
	Fix string
}

// CredentialsFix tells the operator what to do when the worker's own credentials are missing or wrong.
const CredentialsFix = "Give the worker credentials in any way that the AWS SDK reads, " +
	"such as AWS_PROFILE or an IAM role"

const trustFix = "Check the role's ARN, its external ID (--external-id), and that its trust policy allows the " +
	"worker's identity " +
	"sts:AssumeRole and, if the worker uses EKS Pod Identity, sts:TagSession"

func (e *CredentialsError) Error() string { return e.Summary + ": " + e.Cause.Error() }

func (e *CredentialsError) Unwrap() error { return e.Cause }

// annotatedProvider wraps a provider's errors in a CredentialsError, because they otherwise look like network errors.
type annotatedProvider struct {
	provider     aws.CredentialsProvider
	summary, fix string
}

func (e annotatedProvider) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := e.provider.Retrieve(ctx)
	if inner, ok := errors.AsType[*CredentialsError](err); ok {
		return credentials, inner
	}
	if err != nil {
		return credentials, &CredentialsError{Summary: e.summary, Cause: err, Fix: e.fix}
	}
	return credentials, nil
}

func refreshEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute }

const (
	sessionPrefix  = "eksflow-"
	maxSessionName = 64
)

var notInSessionName = regexp.MustCompile(`[^\w+=,.-]`)

// SessionName returns a role session name that identifies a run in CloudTrail. It holds the workflow ID if STS allows
// that, and otherwise the start of the ID, an @ and the run ID.
func SessionName(workflowID, runID string) string {
	name := sessionPrefix + notInSessionName.ReplaceAllString(workflowID, "_")
	if name == sessionPrefix+workflowID && len(name) <= maxSessionName {
		return name
	}
	return name[:min(len(name), maxSessionName-1-len(runID))] + "@" + runID
}

// KubernetesToken signs a login token for a cluster's Kubernetes API. It makes no call.
func (s *Session) KubernetesToken(ctx context.Context, cluster string) (string, error) {
	signed, err := sts.NewPresignClient(sts.NewFromConfig(s.config)).
		PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{},
			sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(
				smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster),
				// EKS requires this parameter, but allows 15 minutes whatever its value.
				smithyhttp.SetHeaderValue("X-Amz-Expires", "60"),
			)))
	if err != nil {
		return "", err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL)), nil
}

var roleSession = regexp.MustCompile(`^arn:([a-z-]+):sts::([0-9]+):assumed-role/([^/]+)/.*$`)

// IAMPrincipal returns the role ARN, without its path, for a role session's ARN. It returns any other ARN unchanged.
func IAMPrincipal(arn string) string {
	return roleSession.ReplaceAllString(arn, "arn:$1:iam::$2:role/$3")
}
