package run

import (
	"errors"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// Handler handles one message from an operator.
type Handler[In, Out any] struct {
	Name, Description string
	// Check refuses a message that the run cannot accept now. It must change nothing.
	Check func(In) error
	// Do acts on the message. via is "update" or "signal".
	Do func(ctx workflow.Context, via string, in In) (Out, error)
}

// Register registers the handler as an update, and as a signal too, since tctl has no updates. A signal has no reply,
// so its refusal shows in the status.
func (h Handler[In, Out]) Register(ctx workflow.Context, r *Run) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		options := workflow.SignalChannelOptions{Description: h.Description}
		signals := workflow.GetSignalChannelWithOptions(ctx, h.Name, options)
		for {
			var in validate.Input[In]
			signals.Receive(ctx, &in)
			if _, err := h.handle(ctx, "signal", in); err != nil {
				r.showIgnoredSignal(ctx, h.Name, err)
			}
		}
	})
	update := func(ctx workflow.Context, in validate.Input[In]) (Out, error) { return h.handle(ctx, "update", in) }
	options := workflow.UpdateHandlerOptions{Description: h.Description, Validator: h.accept}
	return workflow.SetUpdateHandlerWithOptions(ctx, h.Name, update, options)
}

func (h Handler[In, Out]) accept(in validate.Input[In]) error {
	if err := in.Validate(); err != nil {
		return err
	}
	return h.Check(in.Value)
}

// handle repeats the check, since another update may have been handled after this one was accepted.
func (h Handler[In, Out]) handle(ctx workflow.Context, via string, in validate.Input[In]) (out Out, err error) {
	if err := h.accept(in); err != nil {
		return out, err
	}
	return h.Do(ctx, via, in.Value)
}

// showIgnoredSignal shows a refused signal as the running steps' last error.
func (r *Run) showIgnoredSignal(ctx workflow.Context, name string, reason error) {
	for _, step := range r.Status.Steps {
		if step.State == api.StepRunning {
			step.LastError = "ignored the signal " + name + ": " + reason.Error()
		}
	}
	r.ShowDetails(ctx)
}

// RecordIntervention adds an operator's message to the status, with the current time.
func (r *Run) RecordIntervention(ctx workflow.Context, what api.Intervention) {
	what.At = workflow.Now(ctx)
	r.Status.Interventions = append(r.Status.Interventions, what)
	r.ShowDetails(ctx)
}

func (r *Run) registerHandlers(ctx workflow.Context) error {
	r.receiveProgress(ctx)
	return errors.Join(r.handleApprovals(ctx), r.handlePauseAndResume(ctx))
}

func (r *Run) receiveProgress(ctx workflow.Context) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		notes := workflow.GetSignalChannelWithOptions(ctx, protocol.ProgressSignal,
			workflow.SignalChannelOptions{Description: "Progress from this run's own activities; internal"})
		for {
			var note protocol.Progress
			notes.Receive(ctx, &note)
			protocol.ApplyProgress(&r.Status, note)
			r.ShowDetails(ctx)
		}
	})
}

// awaitHandlers waits until every update and signal has been handled, so that continuing as new loses none.
func awaitHandlers(ctx workflow.Context) error {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	return workflow.Await(ctx, func() bool {
		return workflow.AllHandlersFinished(ctx) &&
			!slices.ContainsFunc([]string{api.ApproveUpdate, api.PauseUpdate, api.ResumeUpdate, api.SkipUpdate}, unread)
	})
}
