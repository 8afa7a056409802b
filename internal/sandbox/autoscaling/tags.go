package autoscaling

import (
	"fmt"
	"slices"
	"strings"
)

const groupResource = "auto-scaling-group"

func (s *Service) putTags(r request) (any, error) {
	return nil, s.editTags(r, []string{"PropagateAtLaunch"}, func(tags []tag, t tag) []tag {
		return append(slices.DeleteFunc(tags, func(old tag) bool { return old.Key == t.Key }), t)
	})
}

func (s *Service) deleteTags(r request) (any, error) {
	return nil, s.editTags(r, nil, func(tags []tag, t tag) []tag {
		return slices.DeleteFunc(tags, func(old tag) bool {
			return old.Key == t.Key && (t.Value == "" || old.Value == t.Value)
		})
	})
}

// editTags applies edit for each tag of the request. If any tag is invalid, nothing changes.
func (s *Service) editTags(r request, required []string, edit func([]tag, tag) []tag) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	edited := map[*Group][]tag{}
	for n := 1; r.form.Has(fmt.Sprintf("Tags.member.%d.Key", n)); n++ {
		field := func(name string) string { return r.form.Get(fmt.Sprintf("Tags.member.%d.%s", n, name)) }
		t := tag{
			field("ResourceId"), field("ResourceType"), field("Key"), field("Value"),
			field("PropagateAtLaunch") == "true",
		}
		g, err := s.findGroup(r.Scope(), t.Group)
		switch {
		case err != nil:
			return err
		case t.ResourceType != groupResource || slices.ContainsFunc(required, func(name string) bool {
			return field(name) == ""
		}):
			return validationError("Incomplete tags information for these tags: %s", t.Key)
		case t.Key == "" || len(t.Key) > 128 || len(t.Value) > 256 || strings.HasPrefix(t.Key, "aws:"):
			return validationError(
				"A tag's key must have 1 to 128 characters and not begin with aws:, and its value at most 256")
		}
		if _, begun := edited[g]; !begun {
			edited[g] = slices.Clone(g.tags)
		}
		edited[g] = edit(edited[g], t)
	}
	for g, tags := range edited {
		g.tags = tags
	}
	return nil
}
