package metric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	maxListedSeries = 3
	maxSeriesText   = 200
)

// readQuery runs an instant query at the server's own time, so that the worker's clock does not matter.
func readQuery(ctx context.Context, session *aws.Session, resolver *secrets.Resolver, q api.PrometheusQuery) Reading {
	client, err := newQueryClient(ctx, session, resolver, q)
	if mistake, ok := errors.AsType[*problem.Error](err); ok {
		return newReading(Invalid, "%s", mistake.Message)
	}
	if err != nil {
		return newReading(Unanswered, "its secret could not be read: %s", aws.SummarizeError(err))
	}
	value, warnings, err := promv1.NewAPI(client).Query(ctx, q.Query, time.Time{})
	if kind := client.last.Data.ResultType; kind == "scalar" || kind == "string" {
		return newReading(Invalid,
			"the query returns a %s; write one that returns series only while something is wrong", kind)
	}
	if err != nil {
		return judgeQueryError(err, client.last)
	}
	series, isSeries := seriesOf(value)
	// Some versions of Prometheus put hints on style among the warnings.
	warnings = slices.DeleteFunc(warnings, func(w string) bool { return strings.HasPrefix(w, "PromQL info:") })
	switch {
	case !isSeries || client.last.Status != "success":
		return newReading(Unanswered, "the answer is not that of a Prometheus query")
	case len(series) > 0:
		return newReading(Firing, "the query returns %d series: %s", len(series), describeSeries(series, resolver))
	case len(warnings) > 0:
		return newReading(Unanswered, "the answer may be incomplete: %s", warnings[0])
	case client.last.IsPartial:
		return newReading(Unanswered, "the server marked its answer as partial")
	}
	return Reading{State: Passing}
}

// judgeQueryError quotes nothing of a response but the error that Prometheus's API reports.
func judgeQueryError(err error, last queryResponse) Reading {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	reported, _ := errors.AsType[*promv1.Error](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch status := last.httpStatus; {
	case tooLarge && status == http.StatusOK && last.isJSON:
		return newReading(Firing, "the query returns over %d MiB of series", maxResponse>>20)
	case errors.Is(err, context.DeadlineExceeded):
		return newReading(Unanswered, "no answer within %s", readTimeout)
	case status == 0:
		return newReading(Unanswered, "%v", err)
	case reported != nil && reported.Type == promv1.ErrBadData:
		return newReading(Invalid, "the server refuses the query: %s", reported.Msg)
	case last.Status == "error":
		return newReading(Unanswered, "the query failed: %s", last.Error)
	case status/100 == 3:
		return newReading(Unanswered, "the server answered %d, a redirect, which may lead to a login page", status)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return newReading(Unanswered,
			"the server answered %d; it needs a valid token, or sigv4 and aps:QueryMetrics", status)
	case status/100 == 2:
		return newReading(Unanswered, "the answer is not that of a Prometheus query")
	}
	return newReading(Unanswered, "the server answered %d", last.httpStatus)
}

// seriesOf returns the labels of each series, or false if the value is not a list of series.
func seriesOf(value model.Value) (series []model.Metric, ok bool) {
	switch value := value.(type) {
	case model.Vector:
		for _, sample := range value {
			if sample == nil {
				return nil, false
			}
			series = append(series, sample.Metric)
		}
	case model.Matrix:
		for _, stream := range value {
			if stream == nil {
				return nil, false
			}
			series = append(series, stream.Metric)
		}
	default:
		return nil, false
	}
	return series, true
}

// describeSeries lists the first few series. It redacts before it truncates, which could leave half of a secret.
func describeSeries(series []model.Metric, resolver *secrets.Resolver) string {
	described := make([]string, len(series))
	for i, labels := range series[:min(len(series), maxListedSeries)] {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(labels)) {
			if name != model.MetricNameLabel {
				pairs = append(pairs, fmt.Sprintf("%s=%s", name, labels[name]))
			}
		}
		whole := fmt.Sprintf("%s{%s}", labels[model.MetricNameLabel], strings.Join(pairs, ", "))
		described[i] = text.Truncate(resolver.Redact(whole), maxSeriesText)
	}
	return text.JoinFirst(described, maxListedSeries)
}
