package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	waiveUsage = "waive the finding `CHECK:OBJECT`; the waiver is recorded"
	forceUsage = "replace the nodes of the group with this `NAME` even if that violates a PodDisruptionBudget"
)

// strategyFlags are shared by every command that can change versions.
type strategyFlags struct {
	api.UpgradeStrategy
	urls, jobs, alarms []string
	steady             api.Duration
}

func (f *strategyFlags) add(flags *pflag.FlagSet) {
	flags.IntVar(&f.MaxParallelNodeGroups, "max-parallel-node-groups", 1, "how many node groups roll at once")
	addSurgeFlag(flags, &f.MaxSurge)
	flags.BoolVar(&f.RollSelfManaged, "roll-self-managed", false, "roll self-managed Auto Scaling groups too")
	flags.StringArrayVar(&f.Waive, "waive", nil, waiveUsage)
	flags.TextVar(&f.steady, "steady", spec.DefaultSteady, "`duration` for which health must hold at each gate")
	flags.StringArrayVar(&f.urls, "check-url", nil, "after each stage, this `URL` must answer the worker with 2xx")
	flags.StringArrayVar(&f.jobs, "check-job", nil, "after each stage, the Kubernetes Job in this `file` must complete")
	flags.StringArrayVar(&f.alarms, "check-alarm", nil, "stop if the CloudWatch alarm with this `NAME` is not OK")
	flags.StringVar((*string)(&f.Karpenter), "karpenter", "",
		"hold (default) keeps Karpenter's and Auto Mode's nodes until the node stage; free lets them drift at once")
}

func (f *strategyFlags) addHopFlags(flags *pflag.FlagSet) {
	flags.StringVar((*string)(&f.NodeRolls), "node-rolls", "",
		"when to replace nodes: every-hop (default), or fewest, for as few times as version skew allows")
	addSoakFlag(flags, &f.Soak, "`duration` to watch health after each hop")
}

func addSurgeFlag(flags *pflag.FlagSet, surge *api.Surge) {
	flags.TextVar(surge, "max-surge", api.Surge(0), "how many of a group's nodes are replaced at once: a `count` "+
		"or a share such as 33% (default 10%, and a managed group's own updateConfig)")
	flags.Lookup("max-surge").DefValue = ""
}

func addSoakFlag(flags *pflag.FlagSet, soak *api.Duration, usage string) {
	flags.TextVar(soak, "soak", api.Duration(0), usage)
	flags.Lookup("soak").DefValue = ""
}

func (f *strategyFlags) strategy() (api.UpgradeStrategy, error) {
	m := f.UpgradeStrategy
	if f.steady != spec.DefaultSteady {
		m.Steady = &f.steady
	}
	if m.MaxParallelNodeGroups < 1 {
		return m, fmt.Errorf("--max-parallel-node-groups: is %d; give 1 or more", m.MaxParallelNodeGroups)
	}
	for i, url := range f.urls {
		if err := validate.CheckProbeURL(url); err != nil {
			return m, fmt.Errorf("--check-url: %w", err)
		}
		m.HealthChecks = append(m.HealthChecks, api.HealthCheck{Name: fmt.Sprint("url-", i+1), URL: url})
	}
	for i, path := range f.jobs {
		job, err := config.LoadJob(path)
		if err != nil {
			return m, fmt.Errorf("--check-job: %w", err)
		}
		m.HealthChecks = append(m.HealthChecks, api.HealthCheck{Name: fmt.Sprint("job-", i+1), Job: job})
	}
	for i, alarm := range f.alarms {
		m.HealthChecks = append(m.HealthChecks, api.HealthCheck{Name: fmt.Sprint("alarm-", i+1), Alarm: alarm})
	}
	return m, nil
}

// upgradeFlags add the options for add-ons and node groups that an apply takes from its cluster file.
type upgradeFlags struct {
	strategyFlags
	addons, templates                   map[string]string
	skipAddons, skipGroups, forceGroups []string
	replaceAL2                          bool
	file                                string
	patching                            api.Patching
	windows                             []api.Window
}

func (f *upgradeFlags) add(flags *pflag.FlagSet) {
	addPathFlag(flags, &f.file, "file", "f", "an upgrade `file`, with releases, hooks, checks and any other option")
	flags.StringToStringVar(&f.addons, "addon", nil,
		"set an add-on's final version, as `NAME=VERSION`: default, latest or an exact version")
	flags.StringSliceVar(&f.skipAddons, "skip-addon", nil, "leave the add-on with this `NAME` as it is")
	flags.StringToStringVar(&f.templates, "launch-template-version", nil,
		"move a node group to a launch template version, as `NAME=NUMBER`")
	flags.StringSliceVar(&f.skipGroups, "skip-node-group", nil, "leave the node group with this `NAME` as it is")
	flags.StringSliceVar(&f.forceGroups, "force-node-group", nil, forceUsage)
	flags.Lookup("addon").DefValue = ""
	flags.Lookup("launch-template-version").DefValue = ""
	f.strategyFlags.add(flags)
}

// addTimingFlags adds the flags that say how old an image must be, and when to act.
func (f *upgradeFlags) addTimingFlags(flags *pflag.FlagSet) {
	flags.TextVar(&f.patching.MinImageAge, "min-image-age", api.Duration(0),
		"take only node images that have been out for this `duration`, such as 7d")
	flags.Lookup("min-image-age").DefValue = ""
	flags.Func("window", "start disruptive steps only in this `window`, such as 'Sat,Sun 22:00-04:00 Europe/Berlin'",
		func(value string) error {
			window, err := parseWindow(value)
			f.windows = append(f.windows, window)
			return err
		})
}

// over returns a file's options, with those of the flags over them.
func (f *upgradeFlags) over(file api.UpgradeOptions, flags *pflag.FlagSet) (o api.UpgradeOptions, err error) {
	o = api.UpgradeOptions{
		Addons: map[string]api.AddonChoice{}, NodeGroups: map[string]api.NodeGroupChoice{}, ReplaceAL2: f.replaceAL2,
		Patching: f.patching,
	}
	for _, name := range slices.Concat(spec.SortedKeys(f.addons), f.skipAddons) {
		o.Addons[name] = api.AddonChoice{Version: f.addons[name], Skip: slices.Contains(f.skipAddons, name)}
	}
	for _, name := range slices.Concat(spec.SortedKeys(f.templates), f.skipGroups, f.forceGroups) {
		o.NodeGroups[name] = api.NodeGroupChoice{
			LaunchTemplateVersion: f.templates[name], Skip: slices.Contains(f.skipGroups, name),
			Force: slices.Contains(f.forceGroups, name),
		}
	}
	o.UpgradeStrategy, err = f.strategy()
	return overrideOptions(file, o, flags), err
}
