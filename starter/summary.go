package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/report"
)

const (
	summaryVariable = "GITHUB_STEP_SUMMARY"
	// GitHub drops a step's whole summary if it passes 1 MiB.
	maxSummary = 1_000_000
	// summaryClusters is how many of a fleet's clusters get their own part.
	summaryClusters = 50
)

// settleSummary keeps status, which a job may poll, from writing one unasked.
func (a *app) settleSummary(command *cobra.Command) {
	if !command.Flags().Changed("summary") && command.Name() != "status" {
		a.summaryFile = os.Getenv(summaryVariable)
	}
}

// summarize notes the run that the command's job summary is about.
func (a *app) summarize(s snapshot) { a.summarized = &s }

// writeSummary comes after the exit code is settled, which it must not change.
func (a *app) writeSummary() {
	if a.summarized == nil || a.summaryFile == "" {
		return
	}
	if err := a.appendSummary(*a.summarized); err != nil {
		a.say("Could not write the job summary (--summary, or $%s): %v", summaryVariable, err)
	}
}

func (a *app) appendSummary(s snapshot) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	reader := a.reportReader()
	reader.MostClusters = summaryClusters
	record := reader.Around(ctx, s.WorkflowID, s.RunID, s.Status)

	file, err := os.OpenFile(a.summaryFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// The line break keeps it apart from what another program left.
	summary := report.Summary(record, maxSummary-int(info.Size())-1)
	if summary == "" {
		return errors.New(a.summaryFile + " is full: GitHub allows 1 MiB")
	}
	_, err = file.WriteString("\n" + summary)
	return cmp.Or(err, file.Close())
}
