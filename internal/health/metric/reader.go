// Package metric reads and watches metric gates: the user's Prometheus queries and CloudWatch alarms.
package metric

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Check names the plan's check of the gates. Its waiver for a gate's name leaves that gate out of the run.
const Check = "metric-gate"

const (
	// readTimeout bounds one reading of all gates, so that a server that hangs cannot hide another's verdict for long.
	readTimeout = 10 * time.Second
	maxDetail   = 700
)

// State is what one reading says of a gate.
type State int

// Only Passing is a pass.
const (
	// Unanswered is an error, no answer, or an answer from incomplete data.
	Unanswered State = iota
	Passing
	// Firing is a series, or the state ALARM.
	Firing
	// Invalid is a mistake in the gate, such as a query that does not parse or an alarm that does not exist.
	Invalid
)

// Reading is the state of one gate at one moment.
type Reading struct {
	Name  string
	State State
	// Detail says why the gate does not pass, in one line with no secret.
	Detail string
}

func newReading(state State, format string, args ...any) Reading {
	return Reading{State: state, Detail: fmt.Sprintf(format, args...)}
}

// Only returns those of the checks that are metric gates.
func Only(checks []api.HealthCheck) []api.HealthCheck {
	return slices.DeleteFunc(slices.Clone(checks), func(c api.HealthCheck) bool { return !c.IsMetricGate() })
}

// Reader reads gates for one attempt. The zero value is ready to use.
type Reader struct {
	// secrets is replaced after a query goes unanswered, since its token may have been rotated.
	secrets *secrets.Resolver
}

// Read reads all gates at once, and returns their readings in order.
func (r *Reader) Read(ctx context.Context, attempt *step.Attempt, gates []api.HealthCheck) []Reading {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if r.secrets == nil {
		r.secrets = secrets.NewResolver(attempt.AWS.Secret)
	}
	resolver := r.secrets
	readings := make([]Reading, len(gates))
	alarms := alarmBatch{}
	var reads sync.WaitGroup
	for i, gate := range gates {
		if gate = gate.ForCluster(attempt.Name); gate.Prometheus != nil {
			reads.Go(func() { readings[i] = readQuery(ctx, attempt.AWS, resolver, *gate.Prometheus) })
		} else {
			alarms.add(attempt.AWS, gate.Alarm, &readings[i])
		}
	}
	for region := range alarms {
		reads.Go(func() { alarms.read(ctx, attempt.AWS, region) })
	}
	reads.Wait()
	for i, gate := range gates {
		readings[i].Name = gate.Name
		readings[i].Detail = text.Truncate(text.OneLine(resolver.Redact(readings[i].Detail)), maxDetail)
		if gate.Prometheus != nil && (readings[i].State == Unanswered || readings[i].State == Invalid) {
			r.secrets = nil
		}
	}
	return readings
}
