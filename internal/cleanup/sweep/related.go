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

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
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

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// lookupTimeout bounds one lookup, because a worker in a private network may have no route to a service.
const lookupTimeout = 20 * time.Second

// lookup returns the existing resources for one recorded resource. There can be several if the record is a prefix.
type lookup func(ctx context.Context, session *aws.Session, recorded api.Survivor) ([]api.Survivor, error)

var lookups = map[api.AWSResourceKind]lookup{
	api.AWSRole:           lookUpRole,
	api.AWSOIDCProvider:   lookUpProvider,
	api.AWSLogGroup:       lookUpLogGroups,
	api.AWSStack:          lookUpStack,
	api.AWSLaunchTemplate: lookUpTemplate,
	api.AWSEFSFileSystem:  lookUpEFS,
	api.AWSFSxFileSystem:  lookUpFSx,
	api.AWSTargetGroup:    lookUpTargets,
}

// FindRelated returns the cluster's related resources that still exist. A failed read is not an error: that resource
// is returned as not checked, with the cause.
func FindRelated(
	ctx context.Context, session *aws.Session, cluster string, related teardown.RelatedResources,
) ([]api.Survivor, error) {
	byKind := map[api.AWSResourceKind][]api.Survivor{api.AWSSnapshot: nil}
	for _, resource := range related.Resources {
		byKind[resource.Kind] = append(byKind[resource.Kind], resource)
	}
	var (
		tasks sync.WaitGroup
		mu    sync.Mutex
		found []api.Survivor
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
	slices.SortStableFunc(found, func(a, b api.Survivor) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(found, api.Survivor.SameResource), ctx.Err()
}

// lookUpKind looks up the recorded resources of one kind. After one lookup times out, it skips the rest.
func lookUpKind(
	ctx context.Context, session *aws.Session, cluster string, kind api.AWSResourceKind, recorded []api.Survivor,
) []api.Survivor {
	if kind == api.AWSSnapshot {
		return listSnapshots(ctx, session, cluster, recorded)
	}
	var found []api.Survivor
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
		case !aws.IsAnyNotFound(err):
			found = append(found, notChecked(resource, err))
		}
	}
	return found
}

func notChecked(resource api.Survivor, err error) api.Survivor {
	return plan.UncheckedSurvivor(resource, aws.SummarizeError(err))
}

func lookUpRole(ctx context.Context, session *aws.Session, role api.Survivor) ([]api.Survivor, error) {
	if !strings.Contains(role.ID, ":iam::"+session.Account+":") {
		return []api.Survivor{plan.UncheckedSurvivor(role, "it is in another account")}, nil
	}
	_, err := iam.NewFromConfig(session.Config()).GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(role.ID))})
	return []api.Survivor{role}, err
}

func lookUpProvider(ctx context.Context, session *aws.Session, provider api.Survivor) ([]api.Survivor, error) {
	caller, err := arn.Parse(session.Principal)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", caller.Partition, session.Account,
		strings.TrimPrefix(provider.ID, "https://"))
	input := &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &id}
	_, err = iam.NewFromConfig(session.Config()).GetOpenIDConnectProvider(ctx, input)
	return []api.Survivor{provider}, err
}

func lookUpLogGroups(ctx context.Context, session *aws.Session, prefix api.Survivor) ([]api.Survivor, error) {
	input := &cloudwatchlogs.DescribeLogGroupsInput{LogGroupNamePrefix: &prefix.ID}
	pages := cloudwatchlogs.NewDescribeLogGroupsPaginator(cloudwatchlogs.NewFromConfig(session.Config()), input)
	return aws.AllPages(ctx, pages, func(page *cloudwatchlogs.DescribeLogGroupsOutput) (groups []api.Survivor) {
		for _, group := range page.LogGroups {
			groups = append(groups,
				plan.NewIntendedSurvivor(api.AWSLogGroup, awssdk.ToString(group.LogGroupName), prefix.Reason))
		}
		return groups
	})
}

func lookUpTemplate(ctx context.Context, session *aws.Session, recorded api.Survivor) ([]api.Survivor, error) {
	_, err := session.LaunchTemplate(ctx, recorded.ID, "$Default")
	return []api.Survivor{recorded}, err
}

// lookUpStack looks a stack up by name, because CloudFormation still finds a deleted stack by ID.
func lookUpStack(ctx context.Context, session *aws.Session, stack api.Survivor) ([]api.Survivor, error) {
	_, err := cloudformation.NewFromConfig(session.Config()).
		DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &stack.ID})
	return []api.Survivor{stack}, err
}

func lookUpEFS(ctx context.Context, session *aws.Session, fileSystem api.Survivor) ([]api.Survivor, error) {
	_, err := efs.NewFromConfig(session.Config()).
		DescribeFileSystems(ctx, &efs.DescribeFileSystemsInput{FileSystemId: &fileSystem.ID})
	return []api.Survivor{fileSystem}, err
}

func lookUpFSx(ctx context.Context, session *aws.Session, fileSystem api.Survivor) ([]api.Survivor, error) {
	input := &fsx.DescribeFileSystemsInput{FileSystemIds: []string{fileSystem.ID}}
	out, err := fsx.NewFromConfig(session.Config()).DescribeFileSystems(ctx, input)
	if err != nil || len(out.FileSystems) == 0 {
		return nil, err
	}
	return []api.Survivor{fileSystem}, nil
}

// lookUpTargets returns a target group with its remaining targets, except draining ones, added to the reason.
func lookUpTargets(ctx context.Context, session *aws.Session, group api.Survivor) ([]api.Survivor, error) {
	input := &elbv2.DescribeTargetHealthInput{TargetGroupArn: &group.ID}
	out, err := session.ELBv2().DescribeTargetHealth(ctx, input)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, target := range out.TargetHealthDescriptions {
		if target.TargetHealth == nil || target.TargetHealth.State != elbv2types.TargetHealthStateEnumDraining {
			targets = append(targets, awssdk.ToString(target.Target.Id))
		}
	}
	group.Reason += ". Targets registered now: " + text.JoinFirst(targets, 10)
	return []api.Survivor{group}, nil
}

// listSnapshots finds the recorded snapshots by ID, and any others by the cluster's tags.
func listSnapshots(ctx context.Context, session *aws.Session, cluster string, recorded []api.Survivor) []api.Survivor {
	var ids []string
	for _, snapshot := range recorded {
		ids = append(ids, snapshot.ID)
	}
	searches := clusterTagFilters(cluster, api.AWSSnapshot)
	for batch := range slices.Chunk(ids, 100) {
		searches = append(searches, aws.Filter("snapshot-id", batch...))
	}
	var found []api.Survivor
	for _, search := range searches {
		batch, err := searchSnapshots(ctx, session, search)
		if err != nil {
			found = []api.Survivor{
				notChecked(plan.NewIntendedSurvivor(api.AWSSnapshot, "tagged for "+cluster, teardown.SnapshotReason),
					err),
			}
			for _, snapshot := range recorded {
				found = append(found, notChecked(snapshot, err))
			}
			break
		}
		found = append(found, batch...)
	}
	return found
}

func searchSnapshots(ctx context.Context, session *aws.Session, filters []types.Filter) ([]api.Survivor, error) {
	pages := ec2.NewDescribeSnapshotsPaginator(session.EC2(),
		&ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeSnapshotsOutput) (snapshots []api.Survivor) {
		for _, snapshot := range page.Snapshots {
			snapshots = append(snapshots,
				plan.NewIntendedSurvivor(api.AWSSnapshot, awssdk.ToString(snapshot.SnapshotId),
					teardown.SnapshotReason))
		}
		return snapshots
	})
}
