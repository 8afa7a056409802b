package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

// tenantJournal is a tenant's share of the journal.
type tenantJournal struct {
	// calls are in the order of their arrival.
	calls    []journal.Call
	requests []journal.KubeRequest
	// operations are by cluster, in the order of their start.
	operations map[string][]operation
	// launches and terminations are those of Auto Scaling groups' instances, in their order.
	launches, terminations []journal.Event
}

// operation is an EKS operation. Its end is zero unless it succeeded.
type operation struct {
	journal.Event
	ended time.Time
}

// readJournal returns the tenant's journal, without the calls and requests before since.
func (t *tenant) readJournal(since time.Time) (r tenantJournal, err error) {
	if r.calls, err = journal.Read[journal.Call](t.sandboxFile(journal.CallsFile), t.user.ARN); err != nil {
		return r, err
	}
	r.calls = slices.DeleteFunc(r.calls, func(c journal.Call) bool {
		return c.Principal != t.user.ARN || c.Time.Before(since)
	})
	slices.SortStableFunc(r.calls, func(a, b journal.Call) int { return a.Time.Compare(b.Time) })
	if r.requests, err = journal.Read[journal.KubeRequest](t.sandboxFile(journal.KubeFile), t.user.ARN); err != nil {
		return r, err
	}
	r.requests = slices.DeleteFunc(r.requests, func(k journal.KubeRequest) bool {
		return k.Principal != t.user.ARN || k.Time.Before(since)
	})

	events, err := journal.Read[journal.Event](t.sandboxFile(journal.EventsFile))
	ends := map[string]time.Time{}
	for _, e := range events {
		if e.Phase == journal.Successful {
			ends[e.UpdateID] = e.Time
		}
	}
	r.operations = map[string][]operation{}
	for _, e := range events {
		switch {
		case !slices.Contains(t.clusters, e.Cluster):
		case e.Phase == journal.Started:
			r.operations[e.Cluster] = append(r.operations[e.Cluster], operation{e, ends[e.UpdateID]})
		case e.Operation == "RunInstances":
			r.launches = append(r.launches, e)
		case e.Operation == "TerminateInstances":
			r.terminations = append(r.terminations, e)
		}
	}
	slices.SortStableFunc(r.terminations, func(a, b journal.Event) int { return a.Time.Compare(b.Time) })
	return r, err
}

// bounds returns the times of the first request and the last, to AWS or to Kubernetes.
func (r tenantJournal) bounds() (first, last time.Time) {
	var times []time.Time
	for _, call := range r.calls {
		times = append(times, call.Time)
	}
	for _, request := range r.requests {
		times = append(times, request.Time)
	}
	return slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
}

// span returns the time from the first request to the last.
func (r tenantJournal) span() time.Duration {
	first, last := r.bounds()
	return last.Sub(first)
}

// evictions counts the evictions that the API server accepted.
func (r tenantJournal) evictions() (count int) {
	for _, request := range r.requests {
		if request.Write && request.WritesTo == "pods/eviction" && request.Status == http.StatusCreated {
			count++
		}
	}
	return count
}

// String returns the operation and its version, and for an add-on its name.
func (op operation) String() string {
	if op.Operation == "UpdateAddon" {
		return strings.Join([]string{op.Operation, op.Resource, op.Version}, " ")
	}
	return strings.TrimSpace(op.Operation + " " + op.Version)
}

// stage returns a name that consecutive operations share if they may run in parallel.
func (op operation) stage() string {
	if op.Operation == "UpdateAddon" && !slices.Contains(networkingAddons, op.Resource) {
		return op.Operation
	}
	return op.String()
}

// stages returns a cluster's operations, grouped by stage.
func (r tenantJournal) stages(cluster string) (stages [][]operation) {
	for _, op := range r.operations[cluster] {
		if n := len(stages); n > 0 && stages[n-1][0].stage() == op.stage() {
			stages[n-1] = append(stages[n-1], op)
		} else {
			stages = append(stages, []operation{op})
		}
	}
	return stages
}

// checkStages returns an error unless a cluster's operations succeeded, each stage after the one before, and are the
// wanted ones. Within a stage, want must be sorted.
func (r tenantJournal) checkStages(cluster string, want []string) error {
	var got []string
	var earlier []operation
	for _, stage := range r.stages(cluster) {
		var names []string
		for _, op := range stage {
			if names = append(names, op.String()); op.ended.IsZero() {
				return fmt.Errorf("%s: %s did not succeed", cluster, op)
			}
			if i := slices.IndexFunc(earlier, func(e operation) bool { return e.ended.After(op.Time) }); i >= 0 {
				return fmt.Errorf("%s: %s began before %s had ended", cluster, op, earlier[i])
			}
		}
		slices.Sort(names)
		got, earlier = append(got, names...), stage
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s did other work than was to be timed:\n got %q\nwant %q", cluster, got, want)
	}
	return nil
}

// criticalPath returns the sum of the longest operation of each stage, which is the least time that the upgrade could
// take.
func (r tenantJournal) criticalPath(cluster string) (sum time.Duration) {
	for _, stage := range r.stages(cluster) {
		var longest time.Duration
		for _, op := range stage {
			longest = max(longest, op.ended.Sub(op.Time))
		}
		sum += longest
	}
	return sum
}

// betweenHops returns the total time from the end of each hop's last operation to the start of the next hop's first.
func (r tenantJournal) betweenHops(cluster string) (sum time.Duration) {
	var ended time.Time
	for i, op := range r.operations[cluster] {
		if i > 0 && op.Operation == "UpdateClusterVersion" {
			sum += op.Time.Sub(ended)
		}
		if op.ended.After(ended) {
			ended = op.ended
		}
	}
	return sum
}

// detectionLag returns the time from each operation's end to its last poll, which is the one that saw the end.
func (r tenantJournal) detectionLag(cluster string) (mean, worst time.Duration) {
	operations := r.operations[cluster]
	for i, op := range operations {
		later := operations[i+1:]
		next := slices.IndexFunc(later, func(other operation) bool { return other.Resource == op.Resource })
		var lag time.Duration
		for _, call := range r.calls {
			polled := call.Operation == "DescribeUpdate" && call.Cluster == cluster && call.Resource == op.Resource
			if polled && (next < 0 || call.Time.Before(later[next].Time)) {
				lag = max(lag, call.Time.Sub(op.ended))
			}
		}
		mean, worst = mean+lag/time.Duration(len(operations)), max(worst, lag)
	}
	return mean, worst
}

// maxCallsIn returns the largest number of calls in any period of that length.
func maxCallsIn(calls []journal.Call, period time.Duration) (most int) {
	first := 0
	for last, call := range calls {
		for call.Time.Sub(calls[first].Time) >= period {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
