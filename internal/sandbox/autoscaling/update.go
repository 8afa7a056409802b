package autoscaling

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
)

type size struct{ min, max, desired int }

func (s *Service) updateGroup(r request) (any, error) {
	template, templateErr := s.requestedTemplate(r, "LaunchTemplate.")
	grace, graceErr := r.integer("HealthCheckGracePeriod", 0, math.MaxInt32)
	warmup, warmupErr := r.integer("DefaultInstanceWarmup", -1, math.MaxInt32)
	if err := cmp.Or(templateErr, graceErr, warmupErr); err != nil {
		return nil, err
	}
	return nil, s.editSelfManaged(r, func(g *Group) error {
		next, err := g.size.with(r)
		if err != nil {
			return err
		}
		g.size, g.template, g.gracePeriod = next, *cmp.Or(template, &g.template), *cmp.Or(grace, &g.gracePeriod)
		if g.defaultWarmup = cmp.Or(warmup, g.defaultWarmup); warmup != nil && *warmup == -1 {
			g.defaultWarmup = nil
		}
		return nil
	})
}

// requestedTemplate returns the launch template that the request names under a prefix, or nil. It does not resolve an
// alias such as $Latest.
func (s *Service) requestedTemplate(r request, prefix string) (*ec2api.TemplateRef, error) {
	ref := ec2api.TemplateRef{
		ID: r.form.Get(prefix + "LaunchTemplateId"), Name: r.form.Get(prefix + "LaunchTemplateName"),
		Version: r.form.Get(prefix + "Version"),
	}
	if ref == (ec2api.TemplateRef{}) {
		return nil, nil
	}
	if (ref.ID == "") == (ref.Name == "") {
		return nil, validationError("Valid requests must contain either launchTemplateId or LaunchTemplateName")
	}
	version, err := s.Templates.Describe(r.HTTP.Context(), r.Scope(), ref)
	switch {
	case errors.Is(err, ec2api.ErrNoTemplate):
		return nil, validationError("You must use a valid fully-formed launch template. "+
			"The launch template %s or its version %s does not exist.", ref.ID+ref.Name, ref.Version)
	case err != nil:
		return nil, err
	case version.ImageID == "":
		return nil, validationError(
			"You must use a valid fully-formed launch template. The request must contain the parameter ImageId")
	}
	return &ec2api.TemplateRef{ID: version.ID, Name: version.Name, Version: cmp.Or(ref.Version, "$Default")}, nil
}

func (s size) with(r request) (size, error) {
	for name, field := range map[string]*int{"MinSize": &s.min, "MaxSize": &s.max, "DesiredCapacity": &s.desired} {
		if r.form.Has(name) {
			var err error
			*field, err = strconv.Atoi(r.form.Get(name))
			if err != nil || *field < 0 {
				return s, validationError("%s must be a whole number, 0 or more", name)
			}
		}
	}
	switch {
	case s.max < s.min:
		return s, validationError("Max bound, %d, must be greater than or equal to min bound, %d", s.max, s.min)
	case !r.form.Has("DesiredCapacity"):
		// As in AWS, new bounds change the desired capacity, and so can terminate instances.
		s.desired = min(max(s.desired, s.min), s.max)
	case s.desired < s.min || s.desired > s.max:
		return s, validationError("Desired capacity:%d must be between the specified min size:%d and max size:%d",
			s.desired, s.min, s.max)
	}
	return s, nil
}

func (s *Service) terminateInstance(r request) (any, error) {
	id := r.form.Get("InstanceId")
	decrement, err := strconv.ParseBool(r.form.Get("ShouldDecrementDesiredCapacity"))
	if err != nil {
		return nil, validationError("ShouldDecrementDesiredCapacity must be true or false")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.listGroups(r.Scope()) {
		i := g.instance(id)
		switch {
		case i == nil:
			continue
		case g.managed:
			return nil, errManaged
		case i.state == terminating:
			return nil, awsapi.Errorf(http.StatusBadRequest, "ScalingActivityInProgress",
				"The instance %s is already being terminated.", id)
		case decrement && g.size.desired == g.size.min:
			return nil, validationError("Currently, desiredSize equals minSize (%d). "+
				"Terminating instance without replacement will violate group's min size constraint. "+
				"Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.", g.size.min)
		case decrement:
			g.size.desired--
		}
		i.state, g.lastWriter = terminating, r.Principal
		return struct{ Activity activity }{activity{
			ID: uuid.NewString(), Group: g.name, StartTime: time.Now().UTC().Truncate(time.Millisecond),
			StatusCode:  "InProgress",
			Description: "Terminating EC2 instance: " + id,
			Cause:       "Instance " + id + " was taken out of service in response to a user request.",
		}}, nil
	}
	return nil, validationError("Instance Id not found - No managed instance found for instance ID: %s", id)
}
