package metric

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"

	"github.com/eksflow/eksflow/internal/aws"
)

// alarmBatch holds the alarms to read by region, since one call reads all of a region's.
type alarmBatch map[string][]alarmRequest

type alarmRequest struct {
	name   string
	result *Reading
}

// add adds an alarm by its name or ARN. read fills in the result.
func (b alarmBatch) add(session *aws.Session, alarm string, result *Reading) {
	region := session.Config().Region
	if parsed, err := arn.Parse(alarm); err == nil {
		// CloudWatch takes only names, and would answer for this account's alarm of the same name.
		if parsed.AccountID != session.Account {
			*result = newReading(Invalid, "the alarm is in account %s, and the run reads only those of the "+
				"cluster's account, %s", parsed.AccountID, session.Account)
			return
		}
		region = parsed.Region
		alarm = strings.TrimPrefix(parsed.Resource, "alarm:")
	}
	b[region] = append(b[region], alarmRequest{alarm, result})
}

func (b alarmBatch) read(ctx context.Context, session *aws.Session, region string) {
	var names []string
	for _, request := range b[region] {
		names = append(names, request.name)
	}
	slices.Sort(names)
	alarms, err := session.Alarms(ctx, region, slices.Compact(names))
	for _, request := range b[region] {
		switch alarm, found := alarms[request.name]; {
		case aws.IsDenied(err):
			*request.result = newReading(Unanswered, "cloudwatch:DescribeAlarms was denied to %s",
				aws.IAMPrincipal(session.Principal))
		case err != nil:
			*request.result = newReading(Unanswered, "%s", aws.SummarizeError(err))
		case !found:
			*request.result = newReading(Invalid, "account %s has no metric or composite alarm %q in %s "+
				"(a composite alarm is visible only with cloudwatch:DescribeAlarms on *)",
				session.Account, request.name, region)
		default:
			*request.result = judgeAlarm(request.name, alarm)
		}
	}
}

func judgeAlarm(name string, alarm aws.Alarm) Reading {
	switch {
	case alarm.State == types.StateValueAlarm:
		return newReading(Firing, "alarm %s is in ALARM: %s", name, alarm.Reason)
	case alarm.State != types.StateValueOk:
		return newReading(Unanswered, "alarm %s is in %s: %s", name, alarm.State, alarm.Reason)
	case alarm.Evaluation != "":
		return newReading(Unanswered, "alarm %s is OK, but its evaluation state is %s", name, alarm.Evaluation)
	}
	return Reading{State: Passing}
}
