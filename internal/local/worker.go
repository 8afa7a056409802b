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

	"github.com/eksflow/eksflow/internal/problem"
)

const queuePrefix = "eksflow-"

// Work has a worker with this terminal's credentials ready for a new run, and returns its task queue.
// The region is only where STS is asked. The session's Address may have changed afterwards.
func (s *Session) Work(ctx context.Context, region string) (taskQueue string, err error) {
	if s.caller, err = identify(ctx, region); err != nil {
		return "", err
	}
	taskQueue = queuePrefix + s.caller.account
	return taskQueue, s.locked(ctx, func(st *state) error {
		busy, err := busyQueues(ctx, s.client)
		if err != nil {
			return err
		}
		if err := s.checkPrincipal(st, busy[taskQueue]); err != nil {
			return err
		}
		if st.Format < format {
			if err := s.replaceEarlier(ctx, st, len(busy) > 0); err != nil {
				return err
			}
		}
		return s.ensureWorker(ctx, st, busy[taskQueue])
	})
}

// Resume brings back the worker that open runs need, if this terminal has their credentials.
// What it cannot do it says, since reading and cancelling may still be possible.
func (s *Session) Resume(ctx context.Context) error {
	busy, err := busyQueues(ctx, s.client)
	if err != nil || len(busy) == 0 {
		return err
	}
	var unusable error
	s.caller, unusable = identify(ctx, "")
	return s.locked(ctx, func(st *state) error {
		if st.Format < format {
			return nil // An earlier eksflow's worker may go on with its runs until a new run needs this one's.
		}
		for _, queue := range slices.Sorted(maps.Keys(busy)) {
			account := strings.TrimPrefix(queue, queuePrefix)
			last, known := st.Workers[account]
			switch {
			case s.caller != nil && s.caller.account == account && (!known || last.Principal == s.caller.Principal):
				if err := s.ensureWorker(ctx, st, true); err != nil {
					return err
				}
			case known && !s.folder.workerRunning(account):
				s.say("A run in account %s is open, and its worker has stopped. To go on, repeat this command with credentials for %s.", account, last.Principal)
				if unusable != nil {
					s.say("Here %v.", unusable)
				}
			}
		}
		return nil
	})
}

// checkPrincipal never lets open runs change hands: credentials for reading, in some other terminal, would fail them.
func (s *Session) checkPrincipal(st *state, busy bool) error {
	me := s.caller
	if last, known := st.Workers[me.account]; busy && known && last.Principal != me.Principal {
		return problem.New(problem.Refused, "a run is open in account %s as %s, and this terminal is %s.\n"+
			"Use that identity, or wait for the run to end; see: eksflow list --local --open", me.account, last.Principal, me.Principal)
	}
	return nil
}

// ensureWorker starts the caller's worker, unless the one that runs will do.
func (s *Session) ensureWorker(ctx context.Context, st *state, busy bool) error {
	me := s.caller
	last := st.Workers[me.account]
	switch {
	case !s.folder.workerRunning(me.account):
		if busy {
			s.say("Starting the local worker again, for the open runs in account %s.", me.account)
		}
	case last == me.workerState:
		return nil
	case busy && last.Key == me.Key:
		if last.Version != me.Version {
			s.say("The local worker is eksflow %s, and this is %s. It stays until its open runs end.", last.Version, me.Version)
		}
		return nil
	case busy:
		s.say("Restarting the local worker with this terminal's credentials for %s.", me.Principal)
	}
	return s.startWorker(ctx, st)
}

func (s *Session) startWorker(ctx context.Context, st *state) error {
	path, err := findWorker()
	if err != nil {
		return err
	}
	worker, queue := s.folder.worker(s.caller.account), queuePrefix+s.caller.account
	if err := worker.stop(ctx); err != nil {
		return err
	}
	st.Workers[s.caller.account] = s.caller.workerState
	if err := s.folder.save(*st); err != nil {
		return err
	}
	began := time.Now()
	// It keeps this command's working folder, since AWS settings may have relative paths.
	err = worker.start(program{
		args: []string{path, "--temporal-address", st.address(), "--temporal-namespace", Namespace, "--task-queue", queue},
		env:  append(environWithout("TEMPORAL_"), "TEMPORAL_CONFIG_FILE="+os.DevNull),
	})
	if err != nil {
		return err
	}
	return worker.await(ctx, func(ctx context.Context) bool {
		described, err := s.client.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
		return err == nil && slices.ContainsFunc(described.GetPollers(), func(p *taskqueue.PollerInfo) bool {
			return p.GetLastAccessTime().AsTime().After(began)
		})
	})
}
