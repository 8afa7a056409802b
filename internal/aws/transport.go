package aws

import (
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/middleware"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/useragent"
)

func newHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 5 * time.Second }).
		WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = 30 * time.Second })
}

// newRetryer returns the SDK retryer for reads, so that one throttled call does not make an activity repeat the dozens
// before it. Temporal retries longer outages.
func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = 8
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			ceiling := min(100*time.Millisecond<<attempt, 3*time.Second)
			return ceiling/2 + rand.N(ceiling/2), nil
		})
	})
}

func isWrite(operation string) bool {
	for _, verb := range []string{"Describe", "List", "Get", "Simulate"} {
		if strings.HasPrefix(operation, verb) {
			return false
		}
	}
	// A refresh changes only what EKS reports about a cluster, so dry runs may start one.
	return operation != "StartInsightsRefresh" && operation != "AssumeRole"
}

// sendWritesOnce turns off the SDK's retries for writes. If a response is lost, the activity's next attempt reads
// first, and finds what the write did.
func sendWritesOnce(stack *middleware.Stack) error {
	if !isWrite(stack.ID()) {
		return nil
	}
	_, err := stack.Finalize.Remove("Retry")
	return err
}

// guardedClient applies the rate limit and the fence. It is below the SDK's retries, so that each retry counts.
type guardedClient struct {
	next    aws.HTTPClient
	limiter *rateLimiter
	meter   Meter
}

func (c guardedClient) Do(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	queuedAt := time.Now()
	writes := isWrite(middleware.GetOperationName(ctx)) && !isDryRun(ctx)
	if err := c.limiter.wait(ctx, isPoll(ctx) && !writes); err != nil {
		return nil, err
	}
	c.meter.Waited(time.Since(queuedAt))
	if writes {
		if err := fence.Check(ctx); err != nil {
			return nil, err
		}
	}
	useragent.AppendStep(ctx, req.Header)
	return c.next.Do(req)
}
