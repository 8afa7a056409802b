package report

import (
	"compress/gzip"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/workflows/api"
)

// recordedHistories has one folder of histories for each release.
const recordedHistories = "../../../workflows/testdata/recorded"

func loadHistory(t *testing.T, set, name string) []*history.HistoryEvent {
	file, err := os.Open(filepath.Join(recordedHistories, set, name+".json.gz"))
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	h, err := client.HistoryFromJSON(unzipped, client.HistoryJSONOptions{})
	require.NoError(t, err)
	return h.Events
}

// fakeTemporal serves the history of one open run.
type fakeTemporal struct {
	client.Client
	events []*history.HistoryEvent
}

func (f fakeTemporal) DescribeWorkflow(context.Context, string, string) (*client.WorkflowExecutionDescription, error) {
	info := &workflow.WorkflowExecutionInfo{
		Execution: &common.WorkflowExecution{RunId: "run"}, StartTime: f.events[0].GetEventTime(),
	}
	return &client.WorkflowExecutionDescription{
		RawResponse: &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: info},
	}, nil
}

func (f fakeTemporal) GetWorkflowHistory(
	context.Context, string, string, bool, enums.HistoryEventFilterType,
) client.HistoryEventIterator {
	return &eventIterator{f.events}
}

type eventIterator struct{ remaining []*history.HistoryEvent }

func (it *eventIterator) HasNext() bool { return len(it.remaining) > 0 }

func (it *eventIterator) Next() (*history.HistoryEvent, error) {
	event := it.remaining[0]
	it.remaining = it.remaining[1:]
	return event, nil
}

// readWithoutWorker returns the record that a history gives on its own.
func readWithoutWorker(t *testing.T, set, name string) *Record {
	record, err := Reader{
		Client: fakeTemporal{events: loadHistory(t, set, name)}, Data: converter.GetDefaultDataConverter(),
		Status: func(context.Context, string, string) (api.Status, error) {
			return api.Status{}, ErrNoWorker
		},
	}.Read(t.Context(), "workflow", "run")
	require.NoError(t, err)
	return record
}

func waitCategories(record *Record) (categories []Category) {
	for _, entry := range record.Timeline {
		for _, wait := range entry.Waits {
			categories = append(categories, wait.For)
		}
	}
	return categories
}

// This test fails on a newly recorded set if an activity or a timer was renamed so that reports no longer recognise it.
func TestHistoriesOfEveryReleaseGiveThePlanAndTheWaits(t *testing.T) {
	sets, err := os.ReadDir(recordedHistories)
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	for _, set := range sets {
		t.Run(set.Name(), func(t *testing.T) {
			record := readWithoutWorker(t, set.Name(), "UpgradeCluster-done")
			require.NotEmpty(t, record.Cluster.Name)
			require.NotEmpty(t, record.PlanHash)
			require.NotEmpty(t, updatesSection(&record.Run).Rows)
			require.Subset(t, waitCategories(record), []Category{
				categoryEKS, categoryCluster, categoryPerson, categorySoak,
			})
			for _, request := range record.Requests {
				require.Contains(t, []string{"start", "approve", "pause", "resume"}, request.Action)
			}
			require.Contains(t,
				waitCategories(readWithoutWorker(t, set.Name(), "UpgradeCluster-locked-out")), categoryLock)
			require.Contains(t, waitCategories(readWithoutWorker(t, set.Name(), "TeardownCluster-done")), categoryEKS)
		})
	}
}

func TestActivitiesAreClassifiedByTheWordsInTheirNames(t *testing.T) {
	for category, names := range map[Category][]string{
		categoryEKS:     {"AwaitUpdate", "WaitForUpdate", "AwaitIdle", "CreateCluster", "CreateNodeGroup", "Delete"},
		categoryCluster: {"AwaitWorkloads", "AwaitHealth", "WaitForNodes", "Verify", "RunHealthCheck"},
		categoryLock:    {"AwaitLockRelease"},
		"":              {"StartAddonUpdate", "FindLockHolder", "WatchHealth", "DeleteAccessEntry", ""},
	} {
		for _, name := range names {
			require.Equal(t, category, activityCategory(name), name)
		}
	}
}

func TestOldAndNewTitlesOfAWaitForResumeAreRecognised(t *testing.T) {
	for _, title := range []string{"Blocked", "Paused", "Wait for resume (blocked)", "Wait for resume (paused)"} {
		require.Equal(t, categoryPerson, titleCategory(title))
		require.Equal(t, "Resumed", rowOf(Entry{Title: title, State: api.StepDone}, scale{total: 1}).State.Text)
	}
}
