package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/workflows/api"
)

// journalTail holds the lines of one journal file that mention one name. Tests poll a journal that all of them share,
// so each read takes only what was appended since the last.
type journalTail[T any] struct {
	mu      sync.Mutex
	offset  int64
	records []T
}

// journalTails maps a file and a name to a *journalTail.
var journalTails sync.Map

// readJournal returns the records of a journal file that have a string ending in name.
func readJournal[T any](h *harness, file, name string) []T {
	h.t.Helper()
	stored, _ := journalTails.LoadOrStore([2]string{file, name}, &journalTail[T]{})
	tail := stored.(*journalTail[T])
	tail.mu.Lock()
	defer tail.mu.Unlock()
	source := must(os.Open(filepath.Join(sandbox.dir, file)))(h)
	defer source.Close()
	data := make([]byte, must(source.Stat())(h).Size()-tail.offset)
	must(source.ReadAt(data, tail.offset))(h)
	// The sandbox may still be writing the last line.
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	tail.offset += int64(len(data))
	suffix := []byte(name + `"`)
	for line := range bytes.Lines(data) {
		if bytes.Contains(line, suffix) {
			var record T
			require.NoError(h.t, json.Unmarshal(line, &record))
			tail.records = append(tail.records, record)
		}
	}
	return slices.Clone(tail.records)
}

func (h *harness) awsCallsBy(principal string) []journal.Call {
	return slices.DeleteFunc(readJournal[journal.Call](h, journal.CallsFile, principal), func(c journal.Call) bool {
		return c.Principal != principal
	})
}

// awsCalls returns the worker's AWS calls of the named operations, or all if none is named.
func (h *harness) awsCalls(operations ...string) []journal.Call {
	return slices.DeleteFunc(h.awsCallsBy(h.user.ARN), func(c journal.Call) bool {
		return len(operations) > 0 && !slices.Contains(operations, c.Operation)
	})
}

// awsWrites lists every write that the worker sent to AWS, accepted or not.
func (h *harness) awsWrites() []string {
	var writes []string
	for _, call := range h.awsCalls() {
		if call.Write {
			writes = append(writes, strings.TrimSpace(call.Operation+" "+call.Resource))
		}
	}
	return writes
}

func (h *harness) kubeRequests() []journal.KubeRequest {
	return slices.DeleteFunc(readJournal[journal.KubeRequest](h, journal.KubeFile, h.name),
		func(r journal.KubeRequest) bool { return r.Cluster != h.name })
}

func (h *harness) events() []journal.Event {
	return slices.DeleteFunc(readJournal[journal.Event](h, journal.EventsFile, h.name), func(e journal.Event) bool {
		return e.Cluster != h.name
	})
}

// startedUpdates lists the updates that EKS started, in order. It omits add-on versions.
func (h *harness) startedUpdates() []string {
	var updates []string
	for _, e := range h.events() {
		switch {
		case e.Phase != journal.Started:
		case e.Operation == "UpdateClusterVersion":
			updates = append(updates, "control plane "+e.Version)
		case e.Operation == "UpdateNodegroupVersion":
			updates = append(updates, strings.TrimSpace(e.Resource+" "+e.Version))
		case e.Operation == "UpdateAddon":
			updates = append(updates, e.Resource)
		}
	}
	return updates
}

// maxConcurrentOperations returns the largest number of EKS operations that ran at the same time.
func (h *harness) maxConcurrentOperations() int {
	running, most := 0, 0
	for _, e := range h.events() {
		if e.Phase == journal.Started {
			running++
		} else {
			running--
		}
		most = max(most, running)
	}
	return most
}

func (h *harness) waitForEvent(operation string, phase journal.Phase) (found journal.Event) {
	h.t.Helper()
	eventually(h.t, fmt.Sprintf("%s to be %s", operation, phase), func() bool {
		events := h.events()
		i := slices.IndexFunc(events, func(e journal.Event) bool {
			return e.Operation == operation && e.Phase == phase
		})
		if i >= 0 {
			found = events[i]
		}
		return i >= 0
	})
	return found
}

// waitForPolls waits until the worker has called DescribeUpdate n more times.
func (h *harness) waitForPolls(n int) {
	h.t.Helper()
	before := len(h.awsCalls("DescribeUpdate"))
	eventually(h.t, "the worker to poll", func() bool { return len(h.awsCalls("DescribeUpdate")) >= before+n })
}

// waitForStep waits until the status has a running step that matches, and returns it.
func (h *harness) waitForStep(workflowID string, test func(*api.Step) bool) (found *api.Step) {
	h.t.Helper()
	eventually(h.t, "the status to show a step", func() bool {
		status := h.queryStatus(workflowID)
		require.NotEqual(h.t, api.PhaseFinished, status.Phase, status.Message)
		for _, step := range status.Steps {
			if step.State == api.StepRunning && test(step) {
				found = step
			}
		}
		return found != nil
	})
	return found
}

// kubeWrites lists every write that the worker sent to Kubernetes.
func (h *harness) kubeWrites() (writes []string) {
	for _, request := range h.kubeRequests() {
		if request.Write && request.Principal == h.user.ARN {
			writes = append(writes, request.Method+" "+request.Path)
		}
	}
	return writes
}

// requireNoWrites requires that the worker sends no write, to AWS or to Kubernetes, during do.
func (h *harness) requireNoWrites(do func()) {
	h.t.Helper()
	aws, kube := len(h.awsWrites()), len(h.kubeWrites())
	do()
	require.Empty(h.t, h.awsWrites()[aws:])
	require.Empty(h.t, h.kubeWrites()[kube:])
}

func (h *harness) requireWriteOrder(first, second string) {
	h.t.Helper()
	writes := h.awsWrites()
	i, j := slices.Index(writes, first), slices.Index(writes, second)
	require.True(h.t, i >= 0 && i < j, "%s must go before %s in %v", first, second, writes)
}
