package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// outageResult is the result of one case.
type outageResult struct {
	Seed          uint64
	MissedOutages []string `json:",omitempty"`
	FalseAlarms   []string `json:",omitempty"`
	// Others are failures of neither kind, such as a run that failed or hung.
	Others []string `json:",omitempty"`
	// Coverage counts what the case covered.
	Coverage map[string]int
}

func (v outageResult) failures() []string {
	return slices.Concat(v.MissedOutages, v.FalseAlarms, v.Others)
}

// outageResults stores one result per line, so that a stopped campaign can resume. A failure is not run again.
type outageResults struct {
	path   string
	mu     sync.Mutex
	bySeed map[uint64]outageResult
}

func openOutageResults(t *testing.T, path string) *outageResults {
	r := &outageResults{path: path, bySeed: map[uint64]outageResult{}}
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
	}
	for line := range bytes.Lines(data) {
		var v outageResult
		require.NoError(t, json.Unmarshal(line, &v), path)
		r.bySeed[v.Seed] = v
	}
	return r
}

func (r *outageResults) get(seed uint64) (v outageResult, ran bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v, ran = r.bySeed[seed]
	return v, ran
}

func (r *outageResults) add(v outageResult) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bySeed[v.Seed] = v
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(v), file.Close())
}

// summary returns the totals of the seeds that have run, and a Markdown table of them.
func (r *outageResults) summary(first, count uint64) (table string, coverage map[string]int) {
	var missed, alarms, others []uint64
	coverage = map[string]int{}
	for seed := first; seed < first+count; seed++ {
		v, _ := r.get(seed)
		for what, n := range v.Coverage {
			coverage[what] += n
		}
		if len(v.MissedOutages) > 0 {
			missed = append(missed, seed)
		}
		if len(v.FalseAlarms) > 0 {
			alarms = append(alarms, seed)
		}
		if len(v.Others) > 0 {
			others = append(others, seed)
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "| | Count | Seeds |\n|---|---|---|\n| Missed outages | %d | %v |\n", len(missed), missed)
	fmt.Fprintf(&out, "| False alarms | %d | %v |\n| Other failures | %d | %v |\n", len(alarms), alarms,
		len(others), others)
	for _, what := range slices.Sorted(maps.Keys(coverage)) {
		fmt.Fprintf(&out, "| %s | %d | |\n", what, coverage[what])
	}
	return out.String(), coverage
}
