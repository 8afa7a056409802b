package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
	"github.com/eksflow/eksflow/internal/temporalconn"
)

// clusterFlags say where a cluster is.
type clusterFlags struct {
	region, account string
	role            spec.AssumeRole
}

func (f *clusterFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.region, "region", "", "AWS region (default: $AWS_REGION, or the AWS profile's)")
	flags.StringVar(&f.account, "account", "", "stop unless the cluster is in this AWS account")
	flags.StringVar(&f.role.RoleARN, "assume-role", "", "`ARN` of a role for the worker to assume")
	flags.StringVar(&f.role.ExternalID, "external-id", "", "external ID for --assume-role")
}

func (f *clusterFlags) ref(ctx context.Context, name string) (spec.ClusterRef, error) {
	ref := spec.ClusterRef{Name: name, Region: f.region, Account: f.account}
	if f.role != (spec.AssumeRole{}) {
		ref.AssumeRole = &f.role
	}
	if ref.Region == "" {
		settings, err := config.LoadDefaultConfig(ctx)
		if err != nil {
			return ref, fmt.Errorf("--region is not given, and the AWS settings cannot be read: %w", err)
		}
		ref.Region = settings.Region
	}
	return ref, nil
}

// runFlags are those of every command that starts a run.
type runFlags struct {
	spec.RunOptions
	timeouts map[string]string
	detach   bool
}

func (f *runFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.DryRun, "dry-run", false, "print the plan and its hash, and change nothing")
	flags.BoolVarP(&f.AutoApprove, "yes", "y", false, "approve whatever the plan is")
	flags.StringVar(&f.PlanHash, "plan-hash", "", "approve the plan with this `hash`, and no other")
	flags.TextVar(&f.ApprovalTimeout, "approval-timeout", spec.Duration(0), "`duration` to wait for approval (default 24h)")
	flags.TextVar(&f.LockTimeout, "lock-timeout", spec.Duration(0), "`duration` to queue for a cluster that another run holds")
	flags.StringToStringVar(&f.timeouts, "timeout", nil, "bound one kind of wait, as `NAME=DURATION`, such as nodeGroup=20h")
	flags.BoolVar(&f.detach, "detach", false, "start the run and return")
	for _, name := range []string{"approval-timeout", "lock-timeout", "timeout"} {
		flags.Lookup(name).DefValue = "" // Or the help would show a zero value as the default.
	}
}

func (f *runFlags) options() (spec.RunOptions, error) {
	data, err := json.Marshal(f.timeouts)
	if err != nil {
		return f.RunOptions, err
	}
	problems := strict.JSON(data, &f.Timeouts)
	for i := range problems {
		problems[i].Path = "--timeout " + problems[i].Path
	}
	if err := problems.Err(); err != nil {
		return f.RunOptions, err
	}
	err = markIfEncrypted(&f.RunOptions)
	return f.RunOptions, err
}

// markIfEncrypted lets a request hold literal secrets if this command will encrypt it.
func markIfEncrypted(options *spec.RunOptions) error {
	keys, err := temporalconn.Codec()
	if err == nil && keys.Encrypts() {
		options.MarkEncrypted()
	}
	return err
}

// flagOf names the flag behind a request field.
var flagOf = map[string]string{
	"cluster.name":                  "NAME",
	"cluster.region":                "--region",
	"cluster.account":               "--account",
	"cluster.assumeRole.roleArn":    "--assume-role",
	"cluster.assumeRole.externalId": "--external-id",
	"version":                       "--to",
	"confirm":                       "--confirm",
	"volumes":                       "--volumes",
	"planHash":                      "--plan-hash",
	"nodeRolls":                     "--node-rolls",
	"waive":                         "--waive",
	"maxParallelNodeGroups":         "--max-parallel-node-groups",
}

// inFlagTerms rewords a validation error for somebody who typed flags, not JSON.
func inFlagTerms(err error) error {
	problems, _ := errors.AsType[strict.Problems](err)
	for i, p := range problems {
		problems[i].Path = cmp.Or(flagOf[p.Path], p.Path)
		if name, ok := strings.CutPrefix(p.Path, "addons."); ok && strings.HasSuffix(name, ".version") {
			problems[i].Path = "--addon " + strings.TrimSuffix(name, ".version")
		}
	}
	return err
}

// namedRunFlags are those of a command that starts a run on the cluster that it names.
type namedRunFlags struct {
	cluster clusterFlags
	run     runFlags
}

func (f *namedRunFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.cluster.add(flags)
	f.run.add(flags)
}

func (f *namedRunFlags) read(ctx context.Context, name string) (spec.ClusterRef, spec.RunOptions, error) {
	ref, err := f.cluster.ref(ctx, name)
	if err != nil {
		return ref, spec.RunOptions{}, err
	}
	options, err := f.run.options()
	return ref, options, err
}
