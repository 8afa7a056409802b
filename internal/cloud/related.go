package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/efs"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/smithy-go"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
)

// lookupTimeout bounds one lookup, since a worker in a private network may have no route to a service.
const lookupTimeout = 20 * time.Second

// lookup returns what exists of one recorded resource. It may be several, where the record is a prefix.
type lookup func(s *Session, ctx context.Context, recorded plan.Survivor) ([]plan.Survivor, error)

var lookups = map[plan.AssetKind]lookup{
	plan.Role:           (*Session).lookUpRole,
	plan.OIDCProvider:   (*Session).lookUpProvider,
	plan.LogGroup:       (*Session).lookUpLogGroups,
	plan.Stack:          (*Session).lookUpStack,
	plan.LaunchTemplate: (*Session).lookUpTemplate,
	plan.EFSFileSystem:  (*Session).lookUpEFS,
	plan.FSxFileSystem:  (*Session).lookUpFSx,
	plan.TargetGroup:    (*Session).lookUpTargets,
}

// Related returns those of a cluster's related resources that exist. A read that
// fails never fails it: that resource is returned as not checked, with the cause.
func (s *Session) Related(ctx context.Context, cluster string, related plan.Related) ([]plan.Survivor, error) {
	byKind := map[plan.AssetKind][]plan.Survivor{plan.Snapshot: nil}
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
			some := s.lookUpKind(ctx, cluster, kind, recorded)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, some...)
		})
	}
	records := s.DNSRecords(ctx, related.DNS)
	tasks.Wait()
	found = append(found, records...)
	slices.SortStableFunc(found, func(a, b plan.Survivor) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(found, plan.Survivor.Is), ctx.Err()
}

func (s *Session) lookUpKind(ctx context.Context, cluster string, kind plan.AssetKind, recorded []plan.Survivor) []plan.Survivor {
	if kind == plan.Snapshot {
		return s.snapshots(ctx, cluster, recorded)
	}
	var found []plan.Survivor
	var unanswered error
	for _, resource := range recorded {
		if resource.NotChecked || lookups[kind] == nil {
			found = append(found, resource)
			continue
		}
		if unanswered != nil {
			found = append(found, notChecked(resource, unanswered))
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, lookupTimeout)
		some, err := lookups[kind](s, bounded, resource)
		if err != nil && bounded.Err() != nil {
			unanswered = err
		}
		cancel()
		switch {
		case err == nil:
			found = append(found, some...)
		case !isAbsent(err):
			found = append(found, notChecked(resource, err))
		}
	}
	return found
}

// isAbsent adds IAM's and CloudFormation's words to IsGone's.
func isAbsent(err error) bool {
	_, noEntity := refusal(err, "NoSuchEntity")
	message, _ := refusal(err, "ValidationError")
	return IsGone(err) || noEntity || strings.Contains(message, "does not exist")
}

func notChecked(resource plan.Survivor, err error) plan.Survivor {
	failed, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return resource.Unchecked(err.Error())
	}
	outcome := "got no answer"
	if reply, answered := errors.AsType[smithy.APIError](err); answered {
		outcome = "failed with " + reply.ErrorCode()
	}
	if reply, answered := errors.AsType[*awshttp.ResponseError](err); IsDenied(err) ||
		answered && reply.HTTPStatusCode() == http.StatusForbidden {
		outcome = "was denied"
	}
	return resource.Unchecked(failed.ServiceID + " " + failed.OperationName + " " + outcome)
}

func (s *Session) lookUpRole(ctx context.Context, role plan.Survivor) ([]plan.Survivor, error) {
	if !strings.Contains(role.ID, ":iam::"+s.Account+":") {
		return []plan.Survivor{role.Unchecked("it is in another account")}, nil
	}
	_, err := iam.NewFromConfig(s.config).GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(role.ID))})
	return []plan.Survivor{role}, err
}

func (s *Session) lookUpProvider(ctx context.Context, provider plan.Survivor) ([]plan.Survivor, error) {
	caller, err := arn.Parse(s.Principal)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", caller.Partition, s.Account, strings.TrimPrefix(provider.ID, "https://"))
	input := &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &id}
	_, err = iam.NewFromConfig(s.config).GetOpenIDConnectProvider(ctx, input)
	return []plan.Survivor{provider}, err
}

func (s *Session) lookUpLogGroups(ctx context.Context, prefix plan.Survivor) ([]plan.Survivor, error) {
	input := &cloudwatchlogs.DescribeLogGroupsInput{LogGroupNamePrefix: &prefix.ID}
	pages := cloudwatchlogs.NewDescribeLogGroupsPaginator(cloudwatchlogs.NewFromConfig(s.config), input)
	return all(ctx, pages, func(page *cloudwatchlogs.DescribeLogGroupsOutput) (groups []plan.Survivor) {
		for _, group := range page.LogGroups {
			groups = append(groups, plan.Staying(plan.LogGroup, aws.ToString(group.LogGroupName), prefix.Reason))
		}
		return groups
	})
}

// lookUpStack goes by name, by which CloudFormation does not find a stack that was deleted.
func (s *Session) lookUpStack(ctx context.Context, stack plan.Survivor) ([]plan.Survivor, error) {
	_, err := cloudformation.NewFromConfig(s.config).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &stack.ID})
	return []plan.Survivor{stack}, err
}

func (s *Session) lookUpEFS(ctx context.Context, system plan.Survivor) ([]plan.Survivor, error) {
	_, err := efs.NewFromConfig(s.config).DescribeFileSystems(ctx, &efs.DescribeFileSystemsInput{FileSystemId: &system.ID})
	return []plan.Survivor{system}, err
}

func (s *Session) lookUpFSx(ctx context.Context, system plan.Survivor) ([]plan.Survivor, error) {
	input := &fsx.DescribeFileSystemsInput{FileSystemIds: []string{system.ID}}
	out, err := fsx.NewFromConfig(s.config).DescribeFileSystems(ctx, input)
	if err != nil || len(out.FileSystems) == 0 {
		return nil, err
	}
	return []plan.Survivor{system}, nil
}

// lookUpTargets names the targets that a target group still has, less those that are on their way out.
func (s *Session) lookUpTargets(ctx context.Context, group plan.Survivor) ([]plan.Survivor, error) {
	input := &elbv2.DescribeTargetHealthInput{TargetGroupArn: &group.ID}
	out, err := elbv2.NewFromConfig(s.config).DescribeTargetHealth(ctx, input)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, target := range out.TargetHealthDescriptions {
		if target.TargetHealth == nil || target.TargetHealth.State != elbv2types.TargetHealthStateEnumDraining {
			targets = append(targets, aws.ToString(target.Target.Id))
		}
	}
	group.Reason += ". Targets registered now: " + text.Some(targets, 10)
	return []plan.Survivor{group}, nil
}

// snapshots finds the recorded ones by ID, and any others by the cluster's tags.
func (s *Session) snapshots(ctx context.Context, cluster string, recorded []plan.Survivor) []plan.Survivor {
	var ids []string
	for _, snapshot := range recorded {
		ids = append(ids, snapshot.ID)
	}
	searches := searchesFor(cluster, plan.Snapshot)
	for some := range slices.Chunk(ids, 100) {
		searches = append(searches, filter("snapshot-id", some...))
	}
	var found []plan.Survivor
	for _, search := range searches {
		some, err := s.searchSnapshots(ctx, search)
		if err != nil {
			found = []plan.Survivor{notChecked(plan.Staying(plan.Snapshot, "tagged for "+cluster, plan.SnapshotReason), err)}
			for _, snapshot := range recorded {
				found = append(found, notChecked(snapshot, err))
			}
			break
		}
		found = append(found, some...)
	}
	return found
}

func (s *Session) searchSnapshots(ctx context.Context, filters []types.Filter) ([]plan.Survivor, error) {
	pages := ec2.NewDescribeSnapshotsPaginator(s.ec2(), &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filters})
	return all(ctx, pages, func(page *ec2.DescribeSnapshotsOutput) (snapshots []plan.Survivor) {
		for _, snapshot := range page.Snapshots {
			snapshots = append(snapshots, plan.Staying(plan.Snapshot, aws.ToString(snapshot.SnapshotId), plan.SnapshotReason))
		}
		return snapshots
	})
}
