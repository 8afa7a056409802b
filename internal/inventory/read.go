// Package inventory reads the rows of a list of clusters from AWS, and keeps that list within one payload. It never
// calls a cluster's Kubernetes API.
package inventory

import (
	"context"
	"regexp"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// readParallel is enough clusters at once for the rate limit, and not AWS's latency, to set the pace.
	readParallel = 8
	maxReason    = 600
)

// Request names the clusters to read, all in one account and region.
type Request struct {
	Names []string            `json:"names"`
	Tags  map[string][]string `json:"tags,omitempty"`
	// SurchargeRate is in US dollars an hour.
	SurchargeRate float64 `json:"surchargeRate"`
}

// Batch is the answer to a Request.
type Batch struct {
	// Rows are in the order of the request's names.
	Rows     []Row              `json:"rows"`
	Calendar []api.MinorSupport `json:"calendar,omitempty"`
}

// Row is what was read of one cluster. It is empty if the cluster is gone, or does not match the filter.
type Row struct {
	Cluster *api.ListedCluster `json:"cluster,omitempty"`
	Unread  []api.Unread       `json:"unread,omitempty"`
}

var requestID = regexp.MustCompile(`RequestID: [\w-]*, `)

// Reason shortens an error's message for an api.Unread. It drops AWS's request ID, so that equal failures read alike.
func Reason(message string) string {
	return text.Truncate(text.OneLine(requestID.ReplaceAllString(message, "")), maxReason)
}

type reader struct {
	*step.Attempt
	Request
	catalog *catalog
}

// Read reads a batch of clusters. A failed read is recorded in its row, so that one cluster cannot hide the others.
// Only the first attempt fails on a transient error.
func Read(ctx context.Context, attempt *step.Attempt, request Request) (Batch, error) {
	r := reader{Attempt: attempt, Request: request, catalog: &catalog{session: attempt.AWS}}
	batch := Batch{Rows: make([]Row, len(request.Names))}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(readParallel)
	for i, name := range request.Names {
		group.Go(func() (err error) {
			batch.Rows[i], err = r.readRow(groupCtx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Batch{}, err
	}
	if slices.ContainsFunc(batch.Rows, func(row Row) bool { return row.Cluster != nil }) {
		batch.Calendar, _ = r.catalog.calendar(ctx) // The rows have the error.
	}
	return batch, ctx.Err()
}

func (r reader) readRow(ctx context.Context, name string) (row Row, retry error) {
	record := func(part api.ListPart, err error) {
		switch {
		case err == nil, retry != nil:
		case !r.IsRetry && aws.ClassifyRead(err) == aws.ReadTransient:
			retry = err
		default:
			caller := aws.Caller{Principal: r.Principal(), RetryHint: r.RetryHint(), Elapsed: r.Elapsed()}
			row.Unread = append(row.Unread, api.Unread{
				Account: r.AWS.Account, Region: r.Ref.Region, Cluster: name, Part: part,
				Reason: Reason(aws.Classify(err, caller).Error()),
			})
		}
	}
	described, err := r.AWS.Cluster(ctx, name)
	if err != nil || !matches(described.Tags, r.Tags) {
		record("", aws.IgnoreNotFound(err))
		return row, retry
	}
	c := &api.ListedCluster{
		Name: name, Region: r.Ref.Region, Account: r.AWS.Account, Status: string(described.Status),
		Version: api.MinorOf(awssdk.ToString(described.Version)), Owner: ownerOf(name, described.Tags),
		Tags: described.Tags, Preview: described.Tags[api.PreviewTag],
	}
	if role := r.Ref.AssumeRole; role != nil {
		c.Role = role.RoleARN
	}
	calendar, err := r.catalog.calendar(ctx)
	record(api.PartSupport, err)
	c.Support = supportOf(c.Version, described.UpgradePolicy, calendar)
	c.MonthlySurcharge = monthlySurcharge(c.Support, r.SurchargeRate)

	var imagesErr, addonsErr error
	c.NodeImages, imagesErr = r.readNodeImages(ctx, c)
	c.Addons, addonsErr = r.readAddons(ctx, c)
	if aws.IsNotFound(imagesErr) || aws.IsNotFound(addonsErr) {
		if _, err := r.AWS.Cluster(ctx, name); aws.IsNotFound(err) {
			return Row{}, nil // It has just been deleted.
		}
	}
	record(api.PartNodeImages, imagesErr)
	record(api.PartAddons, addonsErr)
	trim(c, maxRowSize)
	row.Cluster = c
	return row, retry
}

// matches reports whether tags have every key of the filter, each with one of its values.
func matches(tags map[string]string, filter map[string][]string) bool {
	for key, wanted := range filter {
		if value, has := tags[key]; !has || len(wanted) > 0 && !slices.Contains(wanted, value) {
			return false
		}
	}
	return true
}
