package cloud

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/eksflow/eksflow/internal/fence"
)

// Meter is told of a pool's calls.
type Meter interface {
	// Called counts one try. The result is one of a few fixed words.
	Called(service, operation, result string)
	// Waited is one try's time in the queue for its rate budget.
	Waited(time.Duration)
}

// NoMeter counts nothing.
type NoMeter struct{}

// Called implements Meter.
func (NoMeter) Called(_, _, _ string) {}

// Waited implements Meter.
func (NoMeter) Waited(time.Duration) {}

// metered sits below the SDK's retries, so that a throttled try shows even if the next succeeds.
func metered(meter Meter) func(*middleware.Stack) error {
	count := middleware.DeserializeMiddlewareFunc("Meter",
		func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleDeserialize(ctx, in)
			status := 0
			if reply, ok := out.RawResponse.(*smithyhttp.Response); ok && reply.Response != nil {
				status = reply.StatusCode
			}
			meter.Called(awsmiddleware.GetServiceID(ctx), middleware.GetOperationName(ctx), resultOf(status, err))
			return out, metadata, err
		})
	return func(stack *middleware.Stack) error { return stack.Deserialize.Add(count, middleware.Before) }
}

func resultOf(status int, err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, fence.ErrClosed):
		return "withheld"
	case status == http.StatusTooManyRequests, retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == aws.TrueTernary:
		return "throttled"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "denied"
	case status == http.StatusNotFound:
		return "notFound"
	case status >= http.StatusInternalServerError:
		return "serverError"
	case status >= http.StatusMultipleChoices:
		return "rejected"
	}
	return "noAnswer"
}
