package run

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// HandleUpdateAndSignal registers a handler as an update, and as a signal too, since tctl has no updates. A signal has
// no reply, so its refusal goes to ignored.
func HandleUpdateAndSignal[In, Out any](ctx workflow.Context, name, description string, ignored func(workflow.Context,
	string, error),
	check func(In) error, do func(ctx workflow.Context, via string, in In) (Out, error),
) error {
	accept := func(in validate.Input[In]) error {
		if err := in.Validate(); err != nil {
			return err
		}
		return check(in.Value)
	}
	// The check is repeated, since another update may have been handled after this one was accepted.
	handle := func(ctx workflow.Context, via string, in validate.Input[In]) (out Out, err error) {
		if err := accept(in); err != nil {
			return out, err
		}
		return do(ctx, via, in.Value)
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		signals := workflow.GetSignalChannelWithOptions(ctx, name,
			workflow.SignalChannelOptions{Description: description})
		for {
			var in validate.Input[In]
			signals.Receive(ctx, &in)
			if _, err := handle(ctx, "signal", in); err != nil {
				ignored(ctx, name, err)
			}
		}
	})
	return workflow.SetUpdateHandlerWithOptions(ctx, name,
		func(ctx workflow.Context, in validate.Input[In]) (Out, error) { return handle(ctx, "update", in) },
		workflow.UpdateHandlerOptions{Description: description, Validator: accept})
}

// ShowIgnoredSignal shows a refused signal as the running steps' last error.
func (r *Run) ShowIgnoredSignal(ctx workflow.Context, name string, reason error) {
	for _, step := range r.Status.Steps {
		if step.State == api.StepRunning {
			step.LastError = "ignored the signal " + name + ": " + reason.Error()
		}
	}
	r.ShowDetails(ctx)
}

func (r *Run) RecordIntervention(ctx workflow.Context, what api.Intervention) {
	what.At = workflow.Now(ctx)
	r.Status.Interventions = append(r.Status.Interventions, what)
	r.ShowDetails(ctx)
}
