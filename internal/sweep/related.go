package sweep

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/efs"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/text"
)

// lookupTimeout bounds one lookup, because a worker in a private network may have no route to a service.
const lookupTimeout = 20 * time.Second

// lookup returns the existing resources for one recorded resource. There can be several if the record is a prefix.
type lookup func(ctx context.Context, session *cloud.Session, recorded plan.Survivor) ([]plan.Survivor, error)

var lookups = map[plan.AWSResourceKind]lookup{
	plan.AWSRole:           lookUpRole,
	plan.AWSOIDCProvider:   lookUpProvider,
	plan.AWSLogGroup:       lookUpLogGroups,
	plan.AWSStack:          lookUpStack,
	plan.AWSLaunchTemplate: lookUpTemplate,
	plan.AWSEFSFileSystem:  lookUpEFS,
	plan.AWSFSxFileSystem:  lookUpFSx,
	plan.AWSTargetGroup:    lookUpTargets,
}

// FindRelated returns the cluster's related resources that still exist. A failed read is not an error: that resource
// is returned as not checked, with the cause.
func FindRelated(ctx context.Context, session *cloud.Session, cluster string, related teardown.RelatedResources) ([]plan.Survivor, error) {
	byKind := map[plan.AWSResourceKind][]plan.Survivor{plan.AWSSnapshot: nil}
	for _, resource := range related.Resources {
		byKind[resource.Kind] = append(byKind[resource.Kind], resource)
	}
	var (
		tasks sync.WaitGroup
		mu    sync.Mutex
		found []plan.Survivor
	)
	for kind, recorded := range byKind {
		tasks.Go(func() {
			ofKind := lookUpKind(ctx, session, cluster, kind, recorded)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, ofKind...)
		})
	}
	records := findDNSRecords(ctx, session, related.DNS)
	tasks.Wait()
	found = append(found, records...)
	slices.SortStableFunc(found, func(a, b plan.Survivor) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(found, plan.Survivor.SameResource), ctx.Err()
}

// lookUpKind looks up the recorded resources of one kind. After one lookup times out, it skips the rest.
func lookUpKind(ctx context.Context, session *cloud.Session, cluster string, kind plan.AWSResourceKind, recorded []plan.Survivor) []plan.Survivor {
	if kind == plan.AWSSnapshot {
		return listSnapshots(ctx, session, cluster, recorded)
	}
	var found []plan.Survivor
	var timedOut error
	for _, resource := range recorded {
		if resource.NotChecked || lookups[kind] == nil {
			found = append(found, resource)
			continue
		}
		if timedOut != nil {
			found = append(found, notChecked(resource, timedOut))
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, lookupTimeout)
		existing, err := lookups[kind](bounded, session, resource)
		if err != nil && bounded.Err() != nil {
			timedOut = err
		}
		cancel()
		switch {
		case err == nil:
			found = append(found, existing...)
		case !cloud.IsAnyNotFound(err):
			found = append(found, notChecked(resource, err))
		}
	}
	return found
}

func notChecked(resource plan.Survivor, err error) plan.Survivor {
	return plan.UncheckedSurvivor(resource, cloud.SummarizeError(err))
}

func lookUpRole(ctx context.Context, session *cloud.Session, role plan.Survivor) ([]plan.Survivor, error) {
	if !strings.Contains(role.ID, ":iam::"+session.Account+":") {
		return []plan.Survivor{plan.UncheckedSurvivor(role, "it is in another account")}, nil
	}
	_, err := iam.NewFromConfig(session.Config()).GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(role.ID))})
	return []plan.Survivor{role}, err
}

func lookUpProvider(ctx context.Context, session *cloud.Session, provider plan.Survivor) ([]plan.Survivor, error) {
	caller, err := arn.Parse(session.Principal)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", caller.Partition, session.Account, strings.TrimPrefix(provider.ID, "https://"))
	input := &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &id}
	_, err = iam.NewFromConfig(session.Config()).GetOpenIDConnectProvider(ctx, input)
	return []plan.Survivor{provider}, err
}

func lookUpLogGroups(ctx context.Context, session *cloud.Session, prefix plan.Survivor) ([]plan.Survivor, error) {
	input := &cloudwatchlogs.DescribeLogGroupsInput{LogGroupNamePrefix: &prefix.ID}
	pages := cloudwatchlogs.NewDescribeLogGroupsPaginator(cloudwatchlogs.NewFromConfig(session.Config()), input)
	return cloud.AllPages(ctx, pages, func(page *cloudwatchlogs.DescribeLogGroupsOutput) (groups []plan.Survivor) {
		for _, group := range page.LogGroups {
			groups = append(groups, plan.NewIntendedSurvivor(plan.AWSLogGroup, aws.ToString(group.LogGroupName), prefix.Reason))
		}
		return groups
	})
}

func lookUpTemplate(ctx context.Context, session *cloud.Session, recorded plan.Survivor) ([]plan.Survivor, error) {
	_, err := session.LaunchTemplate(ctx, recorded.ID, "$Default")
	return []plan.Survivor{recorded}, err
}

// lookUpStack looks a stack up by name, because CloudFormation still finds a deleted stack by ID.
func lookUpStack(ctx context.Context, session *cloud.Session, stack plan.Survivor) ([]plan.Survivor, error) {
	_, err := cloudformation.NewFromConfig(session.Config()).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &stack.ID})
	return []plan.Survivor{stack}, err
}

func lookUpEFS(ctx context.Context, session *cloud.Session, fileSystem plan.Survivor) ([]plan.Survivor, error) {
	_, err := efs.NewFromConfig(session.Config()).DescribeFileSystems(ctx, &efs.DescribeFileSystemsInput{FileSystemId: &fileSystem.ID})
	return []plan.Survivor{fileSystem}, err
}

func lookUpFSx(ctx context.Context, session *cloud.Session, fileSystem plan.Survivor) ([]plan.Survivor, error) {
	input := &fsx.DescribeFileSystemsInput{FileSystemIds: []string{fileSystem.ID}}
	out, err := fsx.NewFromConfig(session.Config()).DescribeFileSystems(ctx, input)
	if err != nil || len(out.FileSystems) == 0 {
		return nil, err
	}
	return []plan.Survivor{fileSystem}, nil
}

// lookUpTargets returns a target group with its remaining targets, except draining ones, added to the reason.
func lookUpTargets(ctx context.Context, session *cloud.Session, group plan.Survivor) ([]plan.Survivor, error) {
	input := &elbv2.DescribeTargetHealthInput{TargetGroupArn: &group.ID}
	out, err := session.ELBv2().DescribeTargetHealth(ctx, input)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, target := range out.TargetHealthDescriptions {
		if target.TargetHealth == nil || target.TargetHealth.State != elbv2types.TargetHealthStateEnumDraining {
			targets = append(targets, aws.ToString(target.Target.Id))
		}
	}
	group.Reason += ". Targets registered now: " + text.JoinFirst(targets, 10)
	return []plan.Survivor{group}, nil
}

// listSnapshots finds the recorded snapshots by ID, and any others by the cluster's tags.
func listSnapshots(ctx context.Context, session *cloud.Session, cluster string, recorded []plan.Survivor) []plan.Survivor {
	var ids []string
	for _, snapshot := range recorded {
		ids = append(ids, snapshot.ID)
	}
	searches := clusterTagFilters(cluster, plan.AWSSnapshot)
	for batch := range slices.Chunk(ids, 100) {
		searches = append(searches, cloud.Filter("snapshot-id", batch...))
	}
	var found []plan.Survivor
	for _, search := range searches {
		batch, err := searchSnapshots(ctx, session, search)
		if err != nil {
			found = []plan.Survivor{notChecked(plan.NewIntendedSurvivor(plan.AWSSnapshot, "tagged for "+cluster, teardown.SnapshotReason), err)}
			for _, snapshot := range recorded {
				found = append(found, notChecked(snapshot, err))
			}
			break
		}
		found = append(found, batch...)
	}
	return found
}

func searchSnapshots(ctx context.Context, session *cloud.Session, filters []types.Filter) ([]plan.Survivor, error) {
	pages := ec2.NewDescribeSnapshotsPaginator(session.EC2(), &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filters})
	return cloud.AllPages(ctx, pages, func(page *ec2.DescribeSnapshotsOutput) (snapshots []plan.Survivor) {
		for _, snapshot := range page.Snapshots {
			snapshots = append(snapshots, plan.NewIntendedSurvivor(plan.AWSSnapshot, aws.ToString(snapshot.SnapshotId), teardown.SnapshotReason))
		}
		return snapshots
	})
}
