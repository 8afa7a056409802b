package eks

import (
	"maps"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// namesInARN returns the cluster and resource names in an ARN. For an access entry, the resource is its principal's
// name.
func namesInARN(arn string) (cluster, resource string) {
	segments := append(strings.Split(arn, "/"), "", "", "", "")
	if strings.HasSuffix(segments[0], ":access-entry") {
		return segments[1], segments[4]
	}
	return segments[1], segments[2]
}

// taggingError returns the error that the tagging operations give for bad input.
func taggingError(text string) error {
	return awsapi.Errorf(http.StatusBadRequest, "BadRequestException", "%s", text)
}

func tagProblem(tags map[string]string) string {
	if len(tags) > 50 {
		return "A resource can have at most 50 tags"
	}
	for key, value := range tags {
		if key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256 ||
			strings.HasPrefix(strings.ToLower(key), "aws:") {
			return "Tag keys must have 1 to 128 characters and not begin with aws:, and values at most 256"
		}
	}
	return ""
}

func (r *request) checkTags() error {
	switch problem := tagProblem(r.tags); {
	case problem == "":
		return nil
	case r.Operation == "TagResource":
		return taggingError(problem)
	default:
		return invalidParameter("%s", problem)
	}
}

// findTags returns the tags of the resource with the request's ARN, and a function that replaces them.
func (r *request) findTags() (tags map[string]string, set func(map[string]string), err error) {
	consider := func(arn string, field *map[string]string) {
		if arn == r.id {
			tags = *field
			set = func(next map[string]string) { *field = next }
		}
	}
	if c := r.cluster; c != nil {
		consider(c.shape.ARN, &c.shape.Tags)
		if g := c.nodegroups[r.Resource]; g != nil {
			consider(g.shape.ARN, &g.shape.Tags)
		}
		if a := c.addons[r.Resource]; a != nil {
			consider(a.shape.ARN, &a.shape.Tags)
		}
		if p := c.profiles[r.Resource]; p != nil {
			consider(p.ARN, &p.Tags)
		}
		if p := c.identities[r.Resource]; p != nil {
			consider(p.ARN, &p.Tags)
		}
		for _, p := range c.capabilities {
			consider(p.ARN, &p.Tags)
		}
		for _, e := range c.access.Entries() {
			if c.entryARN(e) == r.id {
				return e.Tags, func(next map[string]string) {
					e.Tags = next
					c.access.Put(e)
				}, nil
			}
		}
	}
	if set == nil {
		err = awsapi.Errorf(http.StatusNotFound, "NotFoundException", "No resource found for ARN: %s", r.id)
	}
	return tags, set, err
}

func (s *Service) listTagsForResource(r *request) (any, error) {
	tags, _, err := r.findTags()
	return wrap("tags", editedCopy(tags, nil, nil)), err
}

func (s *Service) tagResource(r *request, _ struct{}) (any, error) { return r.updateTags(r.tags, nil) }

func (s *Service) untagResource(r *request) (any, error) {
	return r.updateTags(nil, r.query["tagKeys"])
}

func (r *request) updateTags(add map[string]string, remove []string) (any, error) {
	tags, set, err := r.findTags()
	if err != nil {
		return nil, err
	}
	if len(add)+len(remove) == 0 {
		return nil, taggingError("At least one tag must be given")
	}
	next := editedCopy(tags, add, remove)
	// Tags that begin with aws: do not count towards the limit. The request has already been checked for them.
	own := maps.Clone(next)
	maps.DeleteFunc(own, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
	if problem := tagProblem(own); problem != "" {
		return nil, taggingError(problem)
	}
	set(next)
	return struct{}{}, nil
}
