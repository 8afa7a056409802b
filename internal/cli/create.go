package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// noAdmin is the value of --admin that asks for no access entry.
const noAdmin = "none"

// createFlags are the choices that eksflow create puts in its file.
type createFlags struct {
	namedRunFlags
	version       api.Version
	ttl           api.Duration
	nodes         int32
	instanceTypes []string
	spot          bool
	network       api.Network
	tags, admins  []string
	waive         []string
	print         bool
}

func (a *app) createCommand() *cobra.Command {
	var f createFlags
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a cluster, with its network and roles",
		Long: "Creates a VPC, IAM roles, a cluster, one node group and the core add-ons, and makes you the\n" +
			"cluster's administrator. Repeating the command continues it. It changes no other cluster.",
		Example: "  eksflow create shop --region us-west-2\n  eksflow create pr-123 --ttl 8h --yes\n" +
			"  eksflow create shop --print > cluster.yaml",
		Args: requireClusterName,
		RunE: func(command *cobra.Command, args []string) error { return a.create(command.Context(), f, args[0]) },
	}
	f.add(command.Flags())
	return command
}

func (f *createFlags) add(flags *pflag.FlagSet) {
	flags.TextVar(&f.version, "version", api.Version(0), "the Kubernetes `minor` (default: EKS's default)")
	addTTLFlag(flags, &f.ttl)
	flags.Int32Var(&f.nodes, "nodes", 2, "how many nodes")
	flags.StringSliceVar(&f.instanceTypes, "instance-type", []string{"t3.medium"},
		"the nodes' instance `types`, with commas")
	flags.BoolVar(&f.spot, "spot", false, "use Spot instances")
	flags.StringVar((*string)(&f.network.NAT), "nat", "",
		"NAT gateways: single (default), perZone, or none, which puts the nodes in public subnets")
	flags.StringSliceVar(&f.network.Zones, "zones", nil, "availability `zones`, with commas (default: up to three)")
	flags.StringVar(&f.network.CIDR, "cidr", "", "the VPC's IPv4 `block` (default 192.168.0.0/16)")
	flags.StringArrayVar(&f.tags, "tag", nil,
		"tag the cluster, node group, network and roles, as `KEY=VALUE`; repeatable")
	flags.StringArrayVar(&f.admins, "admin", []string{api.Caller},
		"make the IAM user or role with this `ARN` an administrator, or "+noAdmin+"; repeatable")
	flags.BoolVar(&f.print, "print", false, "print the cluster file instead, and call nothing")
	flags.StringArrayVar(&f.waive, "waive", nil, waiveUsage)
	f.namedRunFlags.add(flags)
}

func (a *app) create(ctx context.Context, f createFlags, name string) error {
	ref, options, err := f.read(ctx, name)
	if err != nil {
		return err
	}
	file, err := f.file(ref)
	if err != nil {
		return err
	}
	if f.print {
		return a.printFile(file)
	}
	if err := a.resolveCaller(ctx, &file); err != nil {
		return err
	}
	in := api.ApplyInput{Spec: file, CreateOnly: true, RunOptions: options}
	in.Waive = f.waive
	ended := a.submit(ctx, applyRequest(in, f.run))
	ready := []api.Outcome{api.OutcomeDone, api.OutcomeUnchanged, api.OutcomeNeedsAttention}
	if a.summaryRun != nil && slices.Contains(ready, a.summaryRun.Outcome) {
		a.progress("To use it with kubectl: aws eks update-kubeconfig --name %s --region %s", ref.Name, ref.Region)
	}
	return ended
}

// file returns the cluster file that the flags describe, or their mistakes.
func (f createFlags) file(ref api.ClusterRef) (api.Cluster, error) {
	tags, err := parseTags(f.tags)
	switch {
	case err != nil:
		return api.Cluster{}, err
	case f.nodes < 1:
		return api.Cluster{}, fmt.Errorf("--nodes: is %d; give 1 or more", f.nodes)
	case f.network.NAT != "" && !slices.Contains(f.network.NAT.Values(), f.network.NAT):
		return api.Cluster{}, fmt.Errorf("--nat: is %.40q; give single, perZone or none", f.network.NAT)
	}
	group, err := f.nodeGroup()
	if err != nil {
		return api.Cluster{}, err
	}
	group.Tags = tags
	f.network.Tags = tags
	file := api.Cluster{
		APIVersion: api.APIVersion, Kind: api.ClusterKind, Name: ref.Name, Region: ref.Region, Account: ref.Account,
		AssumeRole: ref.AssumeRole, Version: f.version, TTL: f.ttl, Network: &f.network, IAM: &api.IAM{Tags: tags},
		NodeGroups: []api.NodeGroup{group},
		Addons:     []api.Addon{{Name: "vpc-cni"}, {Name: "kube-proxy"}, {Name: "coredns"}},
	}
	file.Tags = map[string]string{api.CreateTag: "true"}
	maps.Copy(file.Tags, tags)
	for _, admin := range f.admins {
		switch {
		case admin == noAdmin:
		case admin == api.Caller, strings.HasPrefix(admin, "arn:"):
			file.AccessEntries = append(file.AccessEntries, adminEntry(admin, ref.Region))
		default:
			return file, fmt.Errorf("--admin: is %.80q; give the ARN of an IAM user or role, %s or %s", admin,
				api.Caller, noAdmin)
		}
	}
	return file, withCreateFlagNames(validate.Cluster(file)).Err()
}

func (f createFlags) nodeGroup() (api.NodeGroup, error) {
	group := api.NodeGroup{Name: "main"}
	group.InstanceTypes = f.instanceTypes
	group.ScalingConfig = api.Scaling{MinSize: &f.nodes, MaxSize: &f.nodes}
	if f.spot {
		group.CapacityType = types.CapacityTypesSpot
	}
	if len(f.instanceTypes) == 0 {
		return group, errors.New("--instance-type: is empty; give one, such as t3.medium")
	}
	// EKS's default image is for x86 with no GPU, whatever the instance type.
	group.AMIType = imageTypeFor(f.instanceTypes[0])
	for _, other := range f.instanceTypes {
		if imageTypeFor(other) != group.AMIType {
			return group, fmt.Errorf("--instance-type: %.40s and %.40s need different images; "+
				"give types with the same kind of processor", f.instanceTypes[0], other)
		}
	}
	return group, nil
}

// imageTypeFor returns the AL2023 image that an instance type needs, or "" if EKS's default suits it.
func imageTypeFor(instanceType string) types.AMITypes {
	const standard = ami.Kind(types.AMITypesAl2023X8664Standard)
	if kind := standard.For([]string{instanceType}); kind != standard {
		return types.AMITypes(kind)
	}
	return ""
}

func parseTags(given []string) (map[string]string, error) {
	tags := map[string]string{}
	for _, tag := range given {
		key, value, hasValue := strings.Cut(tag, "=")
		if !hasValue {
			return nil, fmt.Errorf("--tag: %.60q has no value; write KEY=VALUE", tag)
		}
		tags[key] = value
	}
	return tags, nil
}

func adminEntry(principal, region string) api.AccessEntry {
	partition := spec.PartitionOf(region)
	return api.AccessEntry{PrincipalARN: principal, AccessPolicies: []api.AccessPolicy{{
		PolicyARN:   "arn:" + partition + ":eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
		AccessScope: api.AccessScope{Type: types.AccessScopeTypeCluster},
	}}}
}

// createFlagByField maps the start of a field's path in the generated file to the flag that sets it.
var createFlagByField = map[string]string{
	"tags": "--tag", "network.tags": "--tag", "iam.tags": "--tag", "nodeGroups[0].tags": "--tag",
	"network.zones": "--zones", "network.cidr": "--cidr", "accessEntries": "--admin",
	"nodeGroups[0].scalingConfig": "--nodes", "nodeGroups[0].instanceTypes": "--instance-type",
}

// withCreateFlagNames names the flag behind each problem in the generated file, and drops repeats.
func withCreateFlagNames(problems strict.Problems) (named strict.Problems) {
	for _, p := range problems {
		flag := flagByField["cluster."+p.Path]
		for field, name := range createFlagByField {
			if strings.HasPrefix(p.Path, field) {
				flag = name
			}
		}
		p.Path = cmp.Or(flag, p.Path)
		if !slices.Contains(named, p) {
			named = append(named, p)
		}
	}
	return named
}

// printFile prints a cluster file to stdout, as YAML or as JSON.
func (a *app) printFile(file api.Cluster) error {
	if a.wantsJSON() {
		return a.printJSON(file)
	}
	data, err := config.Marshal(file)
	if err == nil {
		_, err = a.stdout.Write(data)
	}
	if err != nil {
		return failed(fmt.Errorf("write the file: %w", err))
	}
	return nil
}
