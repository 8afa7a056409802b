package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/cli/report"
)

const (
	summaryVariable = "GITHUB_STEP_SUMMARY"
	// maxSummaryBytes is below 1 MiB, above which GitHub drops a step's whole summary.
	maxSummaryBytes = 1_000_000
	// maxSummaryClusters is how many of a fleet's clusters get their own section.
	maxSummaryClusters = 50
)

// applySummaryDefault defaults --summary to $GITHUB_STEP_SUMMARY, except for status, which a job may poll.
func (a *app) applySummaryDefault(command *cobra.Command) {
	if !command.Flags().Changed("summary") && command.Name() != "status" {
		a.summaryFile = os.Getenv(summaryVariable)
	}
}

// setSummaryRun selects the run for the job summary.
func (a *app) setSummaryRun(s snapshot) { a.summaryRun = &s }

// writeSummary writes the job summary, if any. A failure is only a warning, and does not change the exit code.
func (a *app) writeSummary() {
	if a.summaryRun == nil || a.summaryFile == "" {
		return
	}
	if err := a.appendSummary(*a.summaryRun); err != nil {
		a.progress("Could not write the job summary (--summary, or $%s): %v", summaryVariable, err)
	}
}

func (a *app) appendSummary(s snapshot) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	reader := a.reportReader()
	reader.MaxClusters = maxSummaryClusters
	record := reader.FromStatus(ctx, s.WorkflowID, s.RunID, s.Status)

	file, err := os.OpenFile(a.summaryFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// The leading newline separates the summary from what another program wrote.
	summary := report.Summary(record, maxSummaryBytes-int(info.Size())-1)
	if summary == "" {
		return errors.New(a.summaryFile + " is full: GitHub allows 1 MiB")
	}
	_, err = file.WriteString("\n" + summary)
	return cmp.Or(err, file.Close())
}
