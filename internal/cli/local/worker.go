package local

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"

	"github.com/eksflow/eksflow/internal/notify"
	"github.com/eksflow/eksflow/internal/problem"
)

const queuePrefix = "eksflow-"

// EnsureWorker ensures that a worker with this terminal's credentials is ready for a new run, and returns its task
// queue. The region only selects the STS endpoint. The session's Address may change.
func (s *Session) EnsureWorker(ctx context.Context, region string) (taskQueue string, err error) {
	if s.caller, err = identifyCaller(ctx, region); err != nil {
		return "", err
	}
	taskQueue = queuePrefix + s.caller.account
	return taskQueue, s.withState(ctx, func(st *state) error {
		busy, err := listBusyQueues(ctx, s.client)
		if err != nil {
			return err
		}
		if err := s.checkPrincipal(st, busy[taskQueue].isBusy()); err != nil {
			return err
		}
		if st.Format < format {
			if err := s.replaceOldProcesses(ctx, st, len(busy) > 0); err != nil {
				return err
			}
		}
		// A timer replays on any release, so it does not keep an older worker for weeks.
		use := busy[taskQueue]
		sameRelease := st.Workers[s.caller.account].Version == s.caller.Version
		return s.startOrKeepWorker(ctx, st, use.runs || use.timers && sameRelease)
	})
}

// ResumeWorkers restarts the worker that open runs need, if this terminal has their credentials. If it does not, that
// is only a warning, since reading and cancelling may still work.
func (s *Session) ResumeWorkers(ctx context.Context) error {
	busy, err := listBusyQueues(ctx, s.client)
	if err != nil || len(busy) == 0 {
		return err
	}
	var credentialsErr error
	s.caller, credentialsErr = identifyCaller(ctx, "")
	return s.withState(ctx, func(st *state) error {
		if st.Format < format {
			return nil // An earlier release's worker keeps its runs until a new run needs this release's.
		}
		for _, queue := range slices.Sorted(maps.Keys(busy)) {
			account := strings.TrimPrefix(queue, queuePrefix)
			last, known := st.Workers[account]
			switch {
			case s.caller != nil && s.caller.account == account && (!known || last.Principal == s.caller.Principal):
				if err := s.startOrKeepWorker(ctx, st, true); err != nil {
					return err
				}
			case known && !s.folder.isWorkerRunning(account):
				s.logf("A run in account %s is open, and its worker has stopped. To continue, "+
					"repeat this command with credentials for %s.", account, last.Principal)
				if credentialsErr != nil {
					s.logf("Cannot start it from here: %v.", credentialsErr)
				}
			}
		}
		return nil
	})
}

// checkPrincipal refuses to change the worker's principal while it has open runs, since other credentials, such as
// read-only ones, could fail them.
func (s *Session) checkPrincipal(st *state, busy bool) error {
	current := s.caller
	if last, known := st.Workers[current.account]; busy && known && last.Principal != current.Principal {
		return problem.New(problem.Refused, "a run is open in account %s as %s, and this terminal is %s.\n"+
			"Use that identity, or wait for the run to end; see: eksflow list --local --open", current.account,
			last.Principal, current.Principal)
	}
	return nil
}

// startOrKeepWorker starts a worker with the caller's credentials, unless the running one can be kept.
func (s *Session) startOrKeepWorker(ctx context.Context, st *state, busy bool) error {
	current := s.caller
	last := st.Workers[current.account]
	switch {
	case !s.folder.isWorkerRunning(current.account):
		if busy {
			s.logf("Starting the local worker again, for the open runs in account %s.", current.account)
		}
	case last == current.workerState:
		return nil
	case busy && current.Notify != "" && current.Notify != last.Notify:
		s.logf("Restarting the local worker with this terminal's %s.", notify.URLVariable)
	case busy && last.Key == current.Key:
		if last.Version != current.Version {
			s.logf("The local worker is eksflow %s, and this is %s. It stays until its open runs end.", last.Version,
				current.Version)
		}
		return nil
	case busy:
		s.logf("Restarting the local worker with this terminal's credentials for %s.", current.Principal)
	}
	return s.startWorker(ctx, st)
}

func (s *Session) startWorker(ctx context.Context, st *state) error {
	path, err := findWorker()
	if err != nil {
		return err
	}
	worker := s.folder.worker(s.caller.account)
	queue := queuePrefix + s.caller.account
	if err := s.folder.stopWorker(ctx, s.caller.account); err != nil {
		return err
	}
	if st.Workers[s.caller.account].Notify != "" && s.caller.Notify == "" {
		s.logf("The last local worker sent notifications. This one sends none, since this terminal has no %s.",
			notify.URLVariable)
	}
	st.Workers[s.caller.account] = s.caller.workerState
	if err := s.folder.save(*st); err != nil {
		return err
	}
	began := time.Now()
	// The worker inherits this command's working directory, since AWS settings may have relative paths.
	err = worker.start(program{
		args: []string{
			path, "--temporal-address", st.address(), "--temporal-namespace", Namespace, "--task-queue", queue,
		},
		env: append(environWithout("TEMPORAL_"), "TEMPORAL_CONFIG_FILE="+os.DevNull,
			notify.UIVariable+"=http://"+loopback(st.UIPort), notify.CommandFlagsVariable+"=--local"),
	})
	if err != nil {
		return err
	}
	return worker.waitUntilReady(ctx, func(ctx context.Context) bool {
		described, err := s.client.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
		return err == nil && slices.ContainsFunc(described.GetPollers(), func(p *taskqueue.PollerInfo) bool {
			return p.GetLastAccessTime().AsTime().After(began)
		})
	})
}
