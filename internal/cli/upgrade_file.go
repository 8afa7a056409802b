package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/workflows/api"
)

// fileOptions returns how to read a file that names no single cluster.
func fileOptions() (config.Options, error) {
	keys, err := temporal.CodecFromEnv()
	if err != nil {
		return config.Options{}, err
	}
	return config.Options{Encrypted: keys.Encrypts()}, nil
}

// readUpgradeFile returns the options in an upgrade file. An empty path has none.
func readUpgradeFile(path string) (api.Upgrade, error) {
	if path == "" {
		return api.Upgrade{}, nil
	}
	options, err := fileOptions()
	if err != nil {
		return api.Upgrade{}, err
	}
	file, err := config.Read(path)
	if err != nil {
		return api.Upgrade{}, err
	}
	return file.Upgrade(options)
}

// addPathFlag adds a flag for one file. It refuses an empty path, which is most likely a script's unset variable.
func addPathFlag(flags *pflag.FlagSet, path *string, name, shorthand, usage string) {
	flags.FuncP(name, shorthand, usage, func(value string) error {
		if value == "" || *path != "" {
			return errors.New("give one file's path")
		}
		*path = value
		return nil
	})
}

// overrideOptions lets each flag that was given replace the file's setting. Checks and waivers are added.
func overrideOptions(file, given api.UpgradeOptions, flags *pflag.FlagSet) api.UpgradeOptions {
	addons := map[string]api.AddonChoice{}
	maps.Copy(addons, file.Addons)
	maps.Copy(addons, given.Addons)
	file.Addons = addons
	for name, choice := range file.NodeGroups {
		if flag, named := given.NodeGroups[name]; !named {
			given.NodeGroups[name] = choice
		} else if !flag.Skip {
			flag.LaunchTemplateVersion = cmp.Or(flag.LaunchTemplateVersion, choice.LaunchTemplateVersion)
			flag.Force = flag.Force || choice.Force
			flag.MaxSurge = choice.MaxSurge
			given.NodeGroups[name] = flag
		}
	}
	file.NodeGroups = given.NodeGroups
	file.HealthChecks = slices.Concat(file.HealthChecks, given.HealthChecks)
	file.Waive = slices.Concat(file.Waive, given.Waive)
	file.MaxParallelNodeGroups = cmp.Or(file.MaxParallelNodeGroups, given.MaxParallelNodeGroups)
	override(flags, "replace-al2", &file.ReplaceAL2, given.ReplaceAL2)
	override(flags, "max-parallel-node-groups", &file.MaxParallelNodeGroups, given.MaxParallelNodeGroups)
	override(flags, "max-surge", &file.MaxSurge, given.MaxSurge)
	override(flags, "node-rolls", &file.NodeRolls, given.NodeRolls)
	override(flags, "roll-self-managed", &file.RollSelfManaged, given.RollSelfManaged)
	override(flags, "node-images", &file.NodeImages, given.NodeImages)
	override(flags, "addon-versions", &file.AddonVersions, given.AddonVersions)
	override(flags, "min-image-age", &file.MinImageAge, given.MinImageAge)
	override(flags, "soak", &file.Soak, given.Soak)
	override(flags, "steady", &file.Steady, given.Steady)
	override(flags, "karpenter", &file.Karpenter, given.Karpenter)
	return file
}

func override[T any](flags *pflag.FlagSet, name string, setting *T, given T) {
	if flags.Changed(name) {
		*setting = given
	}
}

// forRollback drops what an upgrade file says about the way forward, so that the same file serves both directions.
func forRollback(o api.UpgradeOptions) api.UpgradeOptions {
	maps.DeleteFunc(o.Addons, func(_ string, choice api.AddonChoice) bool { return !choice.Skip })
	for name, choice := range o.NodeGroups {
		o.NodeGroups[name] = api.NodeGroupChoice{Skip: choice.Skip, MaxSurge: choice.MaxSurge}
	}
	maps.DeleteFunc(o.NodeGroups, func(_ string, choice api.NodeGroupChoice) bool {
		return choice == api.NodeGroupChoice{}
	})
	o.ReplaceAL2 = false
	o.NodeRolls = ""
	o.Soak = 0
	o.Patching = api.Patching{}
	o.Hooks = nil
	o.NodePools = nil
	return o
}

// applyStrategy returns the options of an apply's flags, over those of its upgrade file.
func applyStrategy(path string, f *strategyFlags, flags *pflag.FlagSet) (api.UpgradeStrategy, error) {
	file, err := readUpgradeFile(path)
	if err != nil {
		return api.UpgradeStrategy{}, err
	}
	if len(file.Addons)+len(file.NodeGroups)+len(file.Releases) > 0 || file.ReplaceAL2 {
		return api.UpgradeStrategy{}, fmt.Errorf(
			"%s: an apply takes add-ons, node groups and releases from its cluster file; move them there", path)
	}
	if file.Patching != (api.Patching{}) || len(file.Windows) > 0 {
		return api.UpgradeStrategy{}, fmt.Errorf("%s: an apply takes no nodeImages, addonVersions, minImageAge or "+
			"windows; leave them out, or use eksflow upgrade or eksflow patch", path)
	}
	given, err := f.strategy()
	return overrideOptions(file.UpgradeOptions, api.UpgradeOptions{UpgradeStrategy: given}, flags).UpgradeStrategy, err
}
