package workflows

import (
	"go.temporal.io/sdk/workflow"
)

// Ack is the reply to an update that has nothing else to say.
type Ack struct{}

// steerable takes a word from a person as an update, and as a signal too, since tctl has no updates.
// A signal has no reply, so its refusal goes to ignored.
func steerable[In, Out any](ctx workflow.Context, name, description string, ignored func(workflow.Context, string, error),
	check func(In) error, do func(ctx workflow.Context, via string, in In) (Out, error),
) error {
	// An update's check is repeated, since another may have been handled after it was accepted.
	handle := func(ctx workflow.Context, via string, in In) (out Out, err error) {
		if err := check(in); err != nil {
			return out, err
		}
		return do(ctx, via, in)
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		signals := workflow.GetSignalChannelWithOptions(ctx, name, workflow.SignalChannelOptions{Description: description})
		for {
			var in In
			signals.Receive(ctx, &in)
			if _, err := handle(ctx, "signal", in); err != nil {
				ignored(ctx, name, err)
			}
		}
	})
	return workflow.SetUpdateHandlerWithOptions(ctx, name,
		func(ctx workflow.Context, in In) (Out, error) { return handle(ctx, "update", in) },
		workflow.UpdateHandlerOptions{Description: description, Validator: check})
}

// ignore tells the status of a signal that was refused.
func (r *run) ignore(ctx workflow.Context, name string, reason error) {
	for _, step := range r.status.Steps {
		if step.State == StepRunning {
			step.LastError = "ignored the signal " + name + ": " + reason.Error()
		}
	}
	r.show(ctx)
}

func (r *run) intervene(ctx workflow.Context, what Intervention) {
	what.At = workflow.Now(ctx)
	r.status.Interventions = append(r.status.Interventions, what)
	r.show(ctx)
}
