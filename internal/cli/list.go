package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/text"
)

func (a *app) listCommand() *cobra.Command {
	var (
		s        runFilter
		openOnly bool
		limit    int
	)
	command := &cobra.Command{
		Use: "list [NAME]", Short: "List runs, newest first", Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				if err := s.setName(args[0]); err != nil {
					return err
				}
			}
			if limit < 1 {
				return fmt.Errorf("--limit: is %d; give 1 or more", limit)
			}
			if err := a.connect(command.Context()); err != nil {
				return err
			}
			runs, err := a.listRunsAndTimers(command.Context(), s, openOnly, limit)
			a.warnIfUndecryptable()
			switch {
			case err != nil:
				return err
			case a.wantsJSON():
				return a.printJSON(runs)
			case len(runs) == 0:
				a.progress("No runs.")
			default:
				a.print("%s", runTable(runs))
			}
			if slices.ContainsFunc(runs, func(run listedRun) bool { return run.NeedsRestart }) {
				a.progress("Another release of eksflow started the runs that need a restart. "+
					"Restart each with: eksflow restart NAME%s", localFlagSuffix)
			}
			return nil
		},
	}
	s.addFlags(command)
	command.Flags().BoolVar(&openOnly, "open", false, "only runs that are open")
	command.Flags().IntVar(&limit, "limit", 50, "maximum number of runs to list")
	return command
}

// listRunsAndTimers is listRuns, with the open timers among the runs.
func (a *app) listRunsAndTimers(ctx context.Context, s runFilter, openOnly bool, limit int) ([]listedRun, error) {
	runs, err := a.listRuns(ctx, s, openOnly, limit)
	if err != nil {
		return nil, err
	}
	timers, err := a.listTimers(ctx, s)
	if err != nil {
		return nil, failed(err)
	}
	runs = append(runs, timers...)
	slices.SortStableFunc(runs, func(x, y listedRun) int { return y.StartedAt.Compare(x.StartedAt) })
	return runs[:min(len(runs), limit)], nil
}

func runTable(runs []listedRun) string {
	rows := [][]string{{"CLUSTER", "REGION", "ACCOUNT", "TYPE", "STATE", "STARTED", "TOOK", "WORKFLOW ID"}}
	for _, run := range runs {
		took := shortDuration(cmp.Or(run.ClosedAt, time.Now()).Sub(run.StartedAt))
		rows = append(rows, []string{
			run.Name, run.Region, run.Account, run.Type, run.stateLabel(), run.StartedAt.Local().Format(time.DateTime),
			took, run.WorkflowID,
		})
	}
	return table(rows)
}

func table(rows [][]string) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = cmp.Or(text.OneLine(cell), "-")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // Writing to a strings.Builder cannot fail.
	}
	_ = columns.Flush()
	return strings.TrimSuffix(out.String(), "\n")
}
