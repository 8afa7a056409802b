package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// catchupWindow is how late a firing may be after an outage of the server. Temporal's default is a year, which would
// replace nodes at an hour that nobody chose.
const catchupWindow = time.Hour

var scheduleName = regexp.MustCompile(`^[0-9A-Za-z][\w.-]{0,99}$`)

type scheduleFlags struct {
	name, cron, timeZone string
	upgradeFleet         bool
	fleet                fleetFlags
	common               namedRunFlags
	patch                upgradeFlags
	// fleetOnly and clusterOnly have the flags that apply to one kind of schedule.
	fleetOnly, clusterOnly pflag.FlagSet
}

func (a *app) scheduleCreateCommand() *cobra.Command {
	f := &scheduleFlags{}
	command := &cobra.Command{
		Use:   "create (-f FLEET_FILE | CLUSTER) --cron EXPRESSION",
		Short: "Schedule the patch of a fleet or a cluster, or a fleet's upgrade",
		Long: "Stores the request in a Temporal Schedule. Each firing plans afresh, and is skipped while the last\n" +
			"one is open. A plan with changes waits for approval, unless the schedule has --yes. A stage with\n" +
			"approval: true waits in any case. It needs a Temporal server and a worker that stay up.",
		Example: "  eksflow schedule create -f fleet.yaml --cron '0 3 * * Tue' --time-zone Europe/Berlin --yes\n" +
			"  eksflow schedule create shop --region us-west-2 --cron @weekly",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("give at most one cluster's name, and put the cron expression in quotes")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			r, err := f.request(command, args)
			if err != nil {
				return err
			}
			f.name = cmp.Or(f.name, r.cluster.Name)
			if err := errors.Join(withFlagNames(r.validate()), f.check()); err != nil {
				return err
			}
			return a.createSchedule(command.Context(), f, r)
		},
	}
	f.add(command.Flags())
	return command
}

func (f *scheduleFlags) add(flags *pflag.FlagSet) {
	f.fleetOnly.BoolVar(&f.upgradeFleet, "upgrade", false,
		"upgrade the fleet to its file's version, instead of patching")
	f.fleet.addTarget(&f.fleetOnly, "upgrade the fleet to this `version`, such as next, instead of patching")
	f.fleet.add(&f.fleetOnly)
	f.common.cluster.add(&f.clusterOnly)
	f.patch.add(&f.clusterOnly)
	f.patch.addTimingFlags(&f.clusterOnly)
	addSoakFlag(&f.clusterOnly, &f.patch.Soak, "`duration` to watch a cluster's health after its patch")

	flags.SortFlags = false
	flags.AddFlag(f.clusterOnly.Lookup("file"))
	flags.Lookup("file").Usage = "the fleet `file` or, after a cluster's name, an upgrade file"
	flags.StringVar(&f.cron, "cron", "", "when to run, as a cron `expression` of five fields")
	flags.StringVar(&f.timeZone, "time-zone", "UTC", "the IANA time `zone` of --cron")
	flags.StringVar(&f.name, "name", "", "the schedule's `name` (default: the fleet's or the cluster's)")
	// One plan cannot be approved for every firing, and there is no run to follow.
	var run pflag.FlagSet
	f.common.run.add(&run)
	run.Lookup("yes").Usage = "approve each firing's plan without asking"
	for _, name := range []string{"yes", "approval-timeout", "lock-timeout", "timeout"} {
		flags.AddFlag(run.Lookup(name))
	}
	flags.AddFlagSet(&f.fleetOnly)
	flags.AddFlagSet(&f.clusterOnly)
}

// request returns the run that each firing starts: a fleet's, or that of the cluster in args.
func (f *scheduleFlags) request(command *cobra.Command, args []string) (r request, err error) {
	subject, misplaced := "a fleet", &f.fleetOnly
	if len(args) == 0 {
		subject, misplaced = "one cluster; a fleet has its options in its file", &f.clusterOnly
	}
	misplaced.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "file" && flag.Name != "max-surge" {
			err = fmt.Errorf("--%s is only for a schedule of %s", flag.Name, subject)
		}
	})
	switch {
	case err != nil:
		return r, err
	case len(args) == 1:
		in, err := readUpgradeInput(command, args[0], &f.common, &f.patch)
		in.Version, in.Patching = api.Current, in.WithLatest()
		return request{workflow: api.UpgradeClusterType, goal: in.Goal(), cluster: in.Cluster, input: in}, err
	case f.patch.file == "":
		return r, errors.New("give a fleet file with -f, or a cluster's name")
	}
	f.fleet.maxSurge = f.patch.MaxSurge
	in, err := f.fleet.input(f.patch.file, !f.upgradeFleet && f.fleet.to == 0, f.common.run)
	in.Scheduled = true
	return fleetRequest(in, f.common.run), err
}

// check reports the mistakes in the schedule's own flags.
func (f *scheduleFlags) check() error {
	var mistakes []error
	if !scheduleName.MatchString(f.name) {
		mistakes = append(mistakes, fmt.Errorf("--name: %.100q is not a name; give up to 100 letters, digits and ._-",
			f.name))
	}
	if err := checkCron(f.cron); err != nil {
		mistakes = append(mistakes, fmt.Errorf("--cron: %w", err))
	}
	if err := validate.TimeZone(f.timeZone); err != nil {
		mistakes = append(mistakes, fmt.Errorf("--time-zone: %w", err))
	}
	return errors.Join(mistakes...)
}

func (a *app) createSchedule(ctx context.Context, f *scheduleFlags, r request) error {
	if err := a.connectToSchedules(ctx); err != nil {
		return err
	}
	_, err := a.client.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID:   schedulePrefix + f.name,
		Spec: client.ScheduleSpec{CronExpressions: []string{f.cron}, TimeZoneName: f.timeZone},
		// Temporal appends each firing's time to the workflow ID.
		Action: &client.ScheduleWorkflowAction{
			ID: "schedule-" + f.name, Workflow: r.workflow, Args: []any{r.input}, TaskQueue: a.temporal.TaskQueue,
			Memo: r.memo(), StaticSummary: r.summary(),
		},
		Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: catchupWindow,
		Memo: map[string]any{
			memoGoal: r.goal, memoCron: f.cron, memoTimeZone: f.timeZone, memoAutoApprove: f.common.run.AutoApprove,
		},
	})
	_, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	switch {
	case errors.Is(err, temporal.ErrScheduleAlreadyRunning):
		return outcomeError{api.OutcomeRefused, fmt.Errorf("there is already a schedule %s. To change it, "+
			"first run: eksflow schedule delete %[1]s. For a second one, give --name", f.name)}
	case invalid:
		return fmt.Errorf("the Temporal server refused the schedule: %w; check --cron and --time-zone", err)
	case err != nil:
		return failed(fmt.Errorf("create schedule %s: %w", f.name, err))
	}
	created, err := a.readSchedule(ctx, f.name)
	if err != nil {
		return failed(fmt.Errorf("created schedule %s, but could not read it back: %w", f.name, err))
	}
	return a.printCreatedSchedule(ctx, created, r)
}

func (a *app) printCreatedSchedule(ctx context.Context, s listedSchedule, r request) error {
	if !a.hasRecentWorker(ctx) {
		a.progress("%s A firing waits for one, however long that takes.\n%s", noWorkerMessage(a.temporal.TaskQueue),
			a.workerFix())
	}
	if a.wantsJSON() {
		return a.printJSON(s)
	}
	a.print("Created schedule %s: %s.\nNext runs: %s.", s.Name, s.Goal, strings.Join(s.nextRuns(), ", "))
	if !s.AutoApprove {
		a.print("It has no --yes, so a run with changes waits for: eksflow approve %s", r.cluster.Name)
	}
	return nil
}
