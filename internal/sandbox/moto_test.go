package sandbox_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
)

// launchTagged launches and terminates instances with these tags, and returns their IDs.
func launchTagged(tb testing.TB, compute *ec2.Client, count int32, tags ...types.Tag) (ids []string) {
	tb.Helper()
	out, err := compute.RunInstances(tb.Context(), &ec2.RunInstancesInput{
		ImageId: new("ami-12345678"), MinCount: &count, MaxCount: &count,
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeInstance, Tags: tags}},
	})
	require.NoError(tb, err)
	for _, instance := range out.Instances {
		ids = append(ids, *instance.InstanceId)
	}
	_, err = compute.TerminateInstances(tb.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids})
	require.NoError(tb, err)
	return ids
}

func findByTag(tb testing.TB, compute *ec2.Client, tag types.Tag) (found []types.Instance) {
	tb.Helper()
	out, err := compute.DescribeInstances(tb.Context(), &ec2.DescribeInstancesInput{
		Filters: []types.Filter{{Name: new("tag:" + *tag.Key), Values: []string{*tag.Value}}},
	})
	require.NoError(tb, err)
	for _, reservation := range out.Reservations {
		found = append(found, reservation.Instances...)
	}
	return found
}

func TestAnInstanceHasItsOwnCurrentTags(t *testing.T) {
	t.Parallel()
	compute := ec2.NewFromConfig(adminConfig())
	first, second := types.Tag{Key: new("lookup"), Value: new("1")}, types.Tag{Key: new("lookup"), Value: new("2")}
	dropped, added := types.Tag{Key: new("dropped"), Value: new("x")}, types.Tag{Key: new("added"), Value: new("y")}
	ids := launchTagged(t, compute, 1, first, dropped)
	launchTagged(t, compute, 1, second)
	must(compute.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: ids, Tags: []types.Tag{added}}))(t)
	must(compute.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: ids, Tags: []types.Tag{dropped}}))(t)

	found := findByTag(t, compute, first)
	require.Len(t, found, 1)
	require.Equal(t, ids[0], *found[0].InstanceId)
	require.ElementsMatch(t, []types.Tag{first, added}, found[0].Tags)
	require.Empty(t, findByTag(t, compute, dropped))
}

// BenchmarkFindByTag searches as many terminated instances as a chaos campaign of 100 seeds leaves.
func BenchmarkFindByTag(b *testing.B) {
	compute := ec2.NewFromConfig(adminConfig())
	tags := make([]types.Tag, 5)
	for i := range tags {
		tags[i] = types.Tag{Key: new(fmt.Sprint("key-", i)), Value: new("other")}
	}
	for range 25 {
		launchTagged(b, compute, 100, tags...)
	}
	wanted := types.Tag{Key: tags[0].Key, Value: new("wanted")}
	launchTagged(b, compute, 1, wanted)
	for b.Loop() {
		require.Len(b, findByTag(b, compute, wanted), 1)
	}
}
