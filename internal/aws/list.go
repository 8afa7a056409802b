package aws

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
)

// Paginator is the interface of the SDK's paginators.
type Paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// AllPages returns the items of every page.
func AllPages[Page, Options, Item any](
	ctx context.Context, pages Paginator[Page, Options], items func(Page) []Item,
) ([]Item, error) {
	var list []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		list = append(list, items(page)...)
	}
	return list, nil
}

// sortedNames returns the names on every page, sorted and without duplicates.
func sortedNames[Page any](
	ctx context.Context, pages Paginator[Page, eks.Options], items func(Page) []string,
) ([]string, error) {
	listed, err := AllPages(ctx, pages, items)
	slices.Sort(listed)
	return slices.Compact(listed), err
}

// describeEach describes every name in a list, and skips those that were deleted after the listing.
func describeEach[Item any](list func() ([]string, error), describe func(string) (*Item, error)) ([]Item, error) {
	listed, err := list()
	if err != nil {
		return nil, err
	}
	var items []Item
	for _, name := range listed {
		item, err := describe(name)
		if IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		items = append(items, *item)
	}
	return items, nil
}

// Filter returns a list of one EC2 filter.
func Filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}
