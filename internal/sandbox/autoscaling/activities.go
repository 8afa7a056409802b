package autoscaling

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
)

// recordLaunch adds a launch to the group's activities. The caller holds the lock.
func (g *Group) recordLaunch(status, description, message string) {
	g.activities = append(g.activities, activity{
		ID: uuid.NewString(), Group: g.name, StartTime: time.Now().UTC().Truncate(time.Millisecond),
		StatusCode: status, StatusMessage: message, Description: description, Progress: 100,
		Cause:  "An instance was started in response to a difference between desired and actual capacity.",
		number: len(g.activities),
	})
}

// recordShortage adds a failed launch to the group's activities. The group retries far more often than AWS does, so
// the same failure is recorded only once a second.
func (g *Group) recordShortage(shortage *launchError) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	message := shortage.Message + " Launching EC2 instance failed."
	for _, earlier := range slices.Backward(g.activities) {
		if time.Since(earlier.StartTime) > time.Second {
			break
		}
		if earlier.StatusMessage == message {
			return
		}
	}
	g.recordLaunch("Failed", "Launching a new EC2 instance.  Status Reason: "+message, message)
}

// describeActivities lists a group's launches, newest first.
func (s *Service) describeActivities(r request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.findGroup(r.Scope(), r.form.Get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	found, next, err := page(r, slices.Clone(g.activities), 100, func(a activity) string {
		return newestFirst(a.number)
	})
	return struct {
		Activities []activity `xml:"Activities>member"`
		NextToken  string     `xml:",omitempty"`
	}{found, next}, err
}

// newestFirst returns a sort key that puts higher numbers first.
func newestFirst(number int) string { return fmt.Sprintf("%010d", math.MaxInt32-number) }
