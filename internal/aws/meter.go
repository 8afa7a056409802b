package aws

import (
	"context"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Meter receives the metrics of a pool's calls.
type Meter interface {
	// Called counts one HTTP request. The result is one of a few fixed values.
	Called(service, operation, result string)
	// Waited records how long one request waited for the rate limiter.
	Waited(time.Duration)
}

// NoMeter counts nothing.
type NoMeter struct{}

// Called implements Meter.
func (NoMeter) Called(_, _, _ string) {}

// Waited implements Meter.
func (NoMeter) Waited(time.Duration) {}

// countCalls returns middleware that counts requests. It is below the SDK's retries, so that a throttled request is
// counted even if its retry succeeds.
func countCalls(meter Meter) func(*middleware.Stack) error {
	count := middleware.DeserializeMiddlewareFunc("Meter",
		func(ctx context.Context, in middleware.DeserializeInput,
			next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleDeserialize(ctx, in)
			status := 0
			if response, ok := out.RawResponse.(*smithyhttp.Response); ok && response.Response != nil {
				status = response.StatusCode
			}
			meter.Called(awsmiddleware.GetServiceID(ctx), middleware.GetOperationName(ctx), metricResult(status, err))
			return out, metadata, err
		})
	return func(stack *middleware.Stack) error { return stack.Deserialize.Add(count, middleware.Before) }
}
