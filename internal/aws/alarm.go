package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

// Alarm is the state of a CloudWatch alarm.
type Alarm struct {
	State  types.StateValue
	Reason string
	// Evaluation is set if CloudWatch could not evaluate the alarm in full.
	Evaluation types.EvaluationState
}

// Alarms returns, by name, those of the named metric and composite alarms that exist. An empty region means the
// session's.
func (s *Session) Alarms(ctx context.Context, region string, names []string) (map[string]Alarm, error) {
	alarms := map[string]Alarm{}
	pages := cloudwatch.NewDescribeAlarmsPaginator(cloudwatch.NewFromConfig(s.configFor(region)),
		&cloudwatch.DescribeAlarmsInput{
			AlarmNames: names, AlarmTypes: []types.AlarmType{types.AlarmTypeMetricAlarm, types.AlarmTypeCompositeAlarm},
		})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, a := range page.MetricAlarms {
			alarms[aws.ToString(a.AlarmName)] = Alarm{
				State: a.StateValue, Reason: aws.ToString(a.StateReason), Evaluation: a.EvaluationState,
			}
		}
		for _, a := range page.CompositeAlarms {
			alarms[aws.ToString(a.AlarmName)] = Alarm{State: a.StateValue, Reason: aws.ToString(a.StateReason)}
		}
	}
	return alarms, nil
}
