package run

import (
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/notify"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
)

// notifications is nil, and only names the activity.
var notifications *activities.Notifications

// Notification is the input of SendNotification.
type Notification struct {
	Message notify.Message `json:"message"`
	// Destinations are names, never URLs.
	Destinations []string `json:"destinations"`
	// Previous is the ID of the run's message before this one, if there is one.
	Previous string `json:"previous,omitempty"`
}

// SendNotification delivers one message to each destination, independently, and fails if any never takes it. It has no
// history format: a message that one release left must replay on the next.
func SendNotification(ctx workflow.Context, n Notification) error {
	// Anybody who can start a workflow could otherwise have any message signed.
	parent := workflow.GetInfo(ctx).ParentWorkflowExecution
	if parent == nil || parent.ID != n.Message.Data.WorkflowID {
		return temporal.NewNonRetryableApplicationError("only a run can send a notification", string(problem.Refused),
			nil)
	}
	var deliveries []workflow.Future
	for _, name := range n.Destinations {
		// The activity ends the retries. Temporal's own timeout would run on while no worker is up.
		ctx := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			ActivityID: name, Summary: "Deliver to " + name, StartToCloseTimeout: 2 * notify.AttemptTimeout,
			RetryPolicy: &temporal.RetryPolicy{
				InitialInterval: time.Second, BackoffCoefficient: 1.2, MaximumInterval: 5 * time.Minute,
				NonRetryableErrorTypes: []string{"PanicError"},
			},
		})
		deliveries = append(deliveries, workflow.ExecuteActivity(ctx, notifications.DeliverNotification,
			notify.Delivery{Message: n.Message, Destination: name}, n.Previous))
	}
	var failures []string
	for _, delivery := range deliveries {
		if _, reason := DescribeError(delivery.Get(ctx, nil)); reason != "" {
			failures = append(failures, reason)
		}
	}
	if ctx.Err() != nil || len(failures) == 0 {
		return ctx.Err()
	}
	return errors.New("not delivered to " + strings.Join(failures, "; "))
}

// addressing is what a side effect records for a message. It is empty on a worker with no destination.
type addressing struct {
	ID           string   `json:"id,omitempty"`
	Destinations []string `json:"destinations,omitempty"`
}

// Send hands a message to a child workflow that outlives the run. It waits only until Temporal has stored that child.
// last is the ID of the run's latest message, and is updated. Timers call it too, so its commands must not change.
func Send(ctx workflow.Context, event notify.Event, details notify.Details, last *string) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	var to addressing
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Is there anybody to notify?"},
		func(workflow.Context) any {
			if names := protocol.Destinations(); len(names) > 0 {
				//workflowcheck:ignore It is in a side effect.
				return addressing{ID: "msg_" + uuid.NewString(), Destinations: names}
			}
			return addressing{}
		}).Get(&to)
	if err == nil && to.ID != "" {
		details.ID = to.ID
		n := Notification{
			Message:      notify.Message{Type: event, Timestamp: workflow.Now(ctx).UTC(), Data: details.Shortened()},
			Destinations: to.Destinations, Previous: *last,
		}
		*last = to.ID
		childCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
			WorkflowID: protocol.NotificationWorkflowID(to.ID), ParentClosePolicy: enums.PARENT_CLOSE_POLICY_ABANDON,
			StaticSummary: "Notify: " + string(event),
		})
		err = workflow.ExecuteChildWorkflow(childCtx, SendNotification, n).GetChildWorkflowExecution().Get(ctx, nil)
	}
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not start a notification", "Error", err)
	}
}
