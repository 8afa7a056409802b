package autoscaling

import (
	"encoding/xml"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
)

// response is the envelope of the query protocol, whose elements are named after the operation.
type response struct {
	operation string
	result    any
}

func (r response) MarshalXML(e *xml.Encoder, _ xml.StartElement) error {
	root := xml.StartElement{
		Name: xml.Name{Space: "http://autoscaling.amazonaws.com/doc/2011-01-01/", Local: r.operation + "Response"},
	}
	if err := e.EncodeToken(root); err != nil {
		return err
	}
	if r.result != nil {
		if err := e.EncodeElement(r.result, xml.StartElement{
			Name: xml.Name{Local: r.operation + "Result"},
		}); err != nil {
			return err
		}
	}
	return e.EncodeToken(root.End())
}

type groupShape struct {
	Name            string `xml:"AutoScalingGroupName"`
	ARN             string `xml:"AutoScalingGroupARN"`
	LaunchTemplate  *ec2api.TemplateRef
	MinSize         int
	MaxSize         int
	DesiredCapacity int
	DefaultCooldown int
	HealthCheckType string
	GracePeriod     int  `xml:"HealthCheckGracePeriod"`
	DefaultWarmup   *int `xml:"DefaultInstanceWarmup"`
	CreatedTime     time.Time
	Subnets         string          `xml:"VPCZoneIdentifier"`
	Zones           []string        `xml:"AvailabilityZones>member"`
	Instances       []instanceShape `xml:"Instances>member"`
	Tags            []tag           `xml:"Tags>member"`
	TargetGroups    []string        `xml:"TargetGroupARNs>member"`
	Balancers       []string        `xml:"LoadBalancerNames>member"`
	Suspended       []process       `xml:"SuspendedProcesses>member"`
	WarmPool        *warmPool       `xml:"WarmPoolConfiguration"`
	WarmPoolSize    int             `xml:",omitempty"`
}

type process struct {
	ProcessName string
}

type instanceShape struct {
	ID                   string `xml:"InstanceId"`
	Group                string `xml:"AutoScalingGroupName,omitempty"`
	InstanceType         string
	AvailabilityZone     string
	LifecycleState       lifecycle
	HealthStatus         string
	LaunchTemplate       *ec2api.TemplateRef
	ProtectedFromScaleIn bool
}

type tag struct {
	Group             string `xml:"ResourceId"`
	ResourceType      string
	Key               string
	Value             string
	PropagateAtLaunch bool
}

type activity struct {
	ID            string `xml:"ActivityId"`
	Group         string `xml:"AutoScalingGroupName"`
	Description   string
	Cause         string
	StartTime     time.Time
	StatusCode    string
	StatusMessage string `xml:",omitempty"`
	Progress      int
	// number counts the group's earlier activities.
	number int
}
