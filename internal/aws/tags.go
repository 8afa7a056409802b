package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/config/spec"
)

func withOwnedTag(tags map[string]string) map[string]string {
	return labels.Merge(tags, labels.Set{spec.OwnedTag: "true"})
}

// TagEKSResource adds tags to an EKS resource.
func (s *Session) TagEKSResource(ctx context.Context, resourceARN string, tags map[string]string) error {
	_, err := s.EKS.TagResource(ctx, &eks.TagResourceInput{ResourceArn: &resourceARN, Tags: tags})
	return err
}

// UntagEKSResource removes one tag from an EKS resource.
func (s *Session) UntagEKSResource(ctx context.Context, resourceARN, key string) error {
	_, err := s.EKS.UntagResource(ctx, &eks.UntagResourceInput{ResourceArn: &resourceARN, TagKeys: []string{key}})
	return err
}

// TagEC2Resource sets one tag on an EC2 resource.
func (s *Session) TagEC2Resource(ctx context.Context, id, key, value string) error {
	_, err := s.EC2().
		CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: []types.Tag{{Key: &key, Value: &value}}})
	return err
}

// TagMap returns EC2's tags by key.
func TagMap(tags []types.Tag) map[string]string {
	byKey := map[string]string{}
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}

// EC2Tags returns tags as EC2 takes them.
func EC2Tags(tags map[string]string) (list []types.Tag) {
	for _, key := range spec.SortedKeys(tags) {
		list = append(list, types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}
