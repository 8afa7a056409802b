package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"go.temporal.io/api/serviceerror"

	"github.com/eksflow/eksflow/internal/cli/report"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	renderers = map[string]func(*report.Record) ([]byte, error){
		"json": report.JSON, "markdown": report.Markdown, "html": report.HTML,
	}
	extensions = map[string]string{
		".json": "json", ".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html",
	}
)

type reportFlags struct {
	runSelector
	runID, format, file, from string
}

func (a *app) reportCommand() *cobra.Command {
	var f reportFlags
	command := &cobra.Command{
		Use: "report NAME", Short: "Write a report of a run, as Markdown, JSON or one HTML page",
		Long: "Writes a report of a cluster's or a fleet's open or last run,\n" +
			"to keep after Temporal has removed the run.\n" +
			"A dry run counts as the last run only if there is no other.\n" +
			"A closed run needs no worker, and a saved JSON report needs no server.",
		Example: "  eksflow report shop --file shop.json\n  eksflow report --from shop.json --file shop.html",
		RunE:    func(command *cobra.Command, _ []string) error { return a.writeReport(command.Context(), f) },
	}
	f.addFlags(command)
	checkTarget := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		switch {
		case f.runID != "" && f.workflowID == "":
			return errors.New("--run-id needs --workflow-id; both are in: eksflow list -o json")
		case f.from == "":
			return checkTarget(command, args)
		case len(args) > 0 || f.runSelector != (runSelector{}):
			return errors.New("--from: the file names its run; drop NAME, --workflow-id, --region and --account")
		}
		return nil
	}
	flags := command.Flags()
	flags.StringVar(&f.runID, "run-id", "",
		"with --workflow-id, select an earlier run of a repeated request by its run `ID`")
	flags.StringVar(&f.format, "format", "",
		"markdown, json or html (default: by the extension of --file, or markdown)")
	flags.StringVar(&f.file, "file", "", "write to this `path`, not to stdout")
	flags.StringVar(&f.from, "from", "", "render the JSON report in this `file`, with no server")
	return command
}

func (f reportFlags) formatFor(wantsJSON bool) (string, error) {
	format := f.format
	switch {
	case format != "" && renderers[format] == nil:
		return "", fmt.Errorf("--format is %q; give markdown, json or html", format)
	case f.file != "":
		format = cmp.Or(format, extensions[strings.ToLower(filepath.Ext(f.file))])
		if format == "" {
			return "", fmt.Errorf("--file: %q does not end in .md, .json or .html; rename it, or give --format", f.file)
		}
	case wantsJSON && format != "" && format != "json":
		return "", fmt.Errorf("--format %s and -o json both write to stdout; drop one, or give --file", format)
	case wantsJSON:
		format = "json"
	}
	return cmp.Or(format, "markdown"), nil
}

func (a *app) writeReport(ctx context.Context, f reportFlags) error {
	format, err := f.formatFor(a.wantsJSON())
	if err != nil {
		return err
	}
	record, err := a.loadRecord(ctx, f)
	if err != nil {
		return err
	}
	data, err := renderers[format](record)
	if err == nil && f.file == "" {
		_, err = a.stdout.Write(data)
	}
	if err != nil {
		return failed(fmt.Errorf("write the report: %w", err))
	}
	if f.file == "" {
		return nil
	}
	if err := os.WriteFile(f.file, data, 0o666); err != nil {
		return fmt.Errorf("--file: %w; give a path that you can write to", err)
	}
	a.progress("Wrote the report of run %s to %s", record.WorkflowID, f.file)
	if a.wantsJSON() {
		return a.printJSON(map[string]string{"file": f.file, "format": format})
	}
	return nil
}

func (a *app) loadRecord(ctx context.Context, f reportFlags) (*report.Record, error) {
	if f.from != "" {
		record, err := report.Load(f.from)
		if err != nil {
			return nil, fmt.Errorf("--from: %w", err)
		}
		return record, nil
	}
	run, err := a.findRun(ctx, f.runSelector)
	if err != nil {
		return nil, err
	}
	record, err := a.reportReader().Read(ctx, run.WorkflowID, cmp.Or(f.runID, run.RunID))
	_, malformed := errors.AsType[*serviceerror.InvalidArgument](err)
	if f.runID != "" && (isNotFound(err) || malformed) {
		return nil, fmt.Errorf("--run-id: %s has no run %q; see: eksflow list -o json", run.WorkflowID, f.runID)
	}
	if err != nil {
		return nil, failed(fmt.Errorf("read run %s: %w", run.WorkflowID, err))
	}
	return record, nil
}

func (a *app) reportReader() report.Reader {
	return report.Reader{
		Client: a.client, Data: a.temporal.DataConverter, Namespace: a.temporal.Namespace,
		Status: func(ctx context.Context, workflowID, runID string) (api.Status, error) {
			s, err := a.readSnapshot(ctx, runRef{WorkflowID: workflowID, RunID: runID})
			_, noAnswer := errors.AsType[noWorkerError](err)
			_, failing := errors.AsType[workflowTaskError](err)
			if noAnswer || failing && !isMissingKeyError(err) {
				err = report.ErrNoWorker
			}
			return s.Status, err
		},
	}
}
