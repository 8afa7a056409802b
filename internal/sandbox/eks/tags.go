package eks

import (
	"maps"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// namesIn reads the cluster and its part, if any, from an ARN. An access entry goes by its principal's name.
func namesIn(arn string) (cluster, part string) {
	segments := append(strings.Split(arn, "/"), "", "", "", "")
	if strings.HasSuffix(segments[0], ":access-entry") {
		return segments[1], segments[4]
	}
	return segments[1], segments[2]
}

// badTagging is the tagging operations' own error for bad input.
func badTagging(text string) error {
	return awsapi.Errorf(http.StatusBadRequest, "BadRequestException", "%s", text)
}

func tagProblem(tags map[string]string) string {
	if len(tags) > 50 {
		return "A resource can have at most 50 tags"
	}
	for key, value := range tags {
		if key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256 || strings.HasPrefix(strings.ToLower(key), "aws:") {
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
		return badTagging(problem)
	default:
		return invalid("%s", problem)
	}
}

// tagged finds the resource with the request's ARN, and returns its tags and a way to replace them.
func (r *request) tagged() (tags map[string]string, set func(map[string]string), err error) {
	consider := func(arn string, field *map[string]string) {
		if arn == r.id {
			tags, set = *field, func(next map[string]string) { *field = next }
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
				return e.Tags, func(next map[string]string) { e.Tags = next; c.access.Put(e) }, nil
			}
		}
	}
	if set == nil {
		err = awsapi.Errorf(http.StatusNotFound, "NotFoundException", "No resource found for ARN: %s", r.id)
	}
	return tags, set, err
}

func (s *Service) listTagsForResource(r *request) (any, error) {
	tags, _, err := r.tagged()
	return wrap("tags", edited(tags, nil, nil)), err
}

func (s *Service) tagResource(r *request, _ struct{}) (any, error) { return r.retag(r.tags, nil) }

func (s *Service) untagResource(r *request) (any, error) { return r.retag(nil, r.query["tagKeys"]) }

func (r *request) retag(add map[string]string, remove []string) (any, error) {
	tags, set, err := r.tagged()
	if err != nil {
		return nil, err
	}
	if len(add)+len(remove) == 0 {
		return nil, badTagging("At least one tag must be given")
	}
	next := edited(tags, add, remove)
	// AWS's own tags do not count, and the request has none.
	own := maps.Clone(next)
	maps.DeleteFunc(own, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
	if problem := tagProblem(own); problem != "" {
		return nil, badTagging(problem)
	}
	set(next)
	return struct{}{}, nil
}
