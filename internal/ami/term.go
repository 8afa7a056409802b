package ami

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// Term is an item of an EC2NodeClass's amiSelectorTerms.
type Term struct {
	Alias        string            `json:"alias,omitempty"`
	ID           string            `json:"id,omitempty"`
	Name         string            `json:"name,omitempty"`
	Owner        string            `json:"owner,omitempty"`
	SSMParameter string            `json:"ssmParameter,omitempty"`
	Tags         map[string]string `json:"tags,omitempty"`
}

// String returns the value by which the term selects images.
func (t Term) String() string {
	if len(t.Tags) > 0 {
		return "chosen by tags"
	}
	return cmp.Or(t.Alias, t.ID, t.Name, t.SSMParameter)
}

// Terms select the images of an EC2NodeClass.
type Terms []Term

var (
	idPattern    = regexp.MustCompile(`^ami-[0-9a-f]+$`)
	aliasPattern = regexp.MustCompile(`^(al2|al2023|bottlerocket|windows20\d\d)@`)
	// minorPattern wants a word before the version, since a name may also have a version of the image itself.
	minorPattern = regexp.MustCompile(
		`(?i)(?:k8s|eks|kubernetes|node|optimized|standard|nvidia|neuron)[-_]v?(1\.[2-9]\d)(?:\D|$)`)
)

// IsID reports whether a text has the form of an AMI's ID.
func IsID(s string) bool { return idPattern.MatchString(s) }

// ParseTerms returns a term for each item of a comma-separated list of IDs, aliases, SSM parameters and names.
func ParseTerms(list string) (terms Terms) {
	for item := range strings.SplitSeq(list, ",") {
		switch item = strings.TrimSpace(item); {
		case IsID(item):
			terms = append(terms, Term{ID: item})
		case aliasPattern.MatchString(item):
			terms = append(terms, Term{Alias: item})
		case strings.HasPrefix(item, "/"), strings.HasPrefix(item, "arn:"):
			terms = append(terms, Term{SSMParameter: item})
		default:
			terms = append(terms, Term{Name: item})
		}
	}
	return terms
}

// String returns the terms in the form that ParseTerms reads.
func (ts Terms) String() string {
	var items []string
	for _, term := range ts {
		items = append(items, term.String())
	}
	return strings.Join(items, ",")
}

// Equal reports whether two lists have the same terms in the same order.
func (ts Terms) Equal(other Terms) bool { return reflect.DeepEqual(ts, other) }

// Alias returns the alias, or "" if the terms pin their images. The CRD allows no term beside an alias.
func (ts Terms) Alias() string {
	if len(ts) == 0 {
		return ""
	}
	return ts[0].Alias
}

// FamilyOfAlias returns the amiFamily that an alias implies, or "" for no alias.
func FamilyOfAlias(alias string) string {
	switch family, _, _ := strings.Cut(alias, "@"); {
	case family == "":
		return ""
	case strings.HasPrefix(family, "al2"):
		return strings.ToUpper(family)
	default:
		return strings.ToUpper(family[:1]) + family[1:]
	}
}

// FamilyInName returns the amiFamily of an image that is named as AWS names its own, and otherwise "".
func FamilyInName(name string) string {
	switch {
	case Parse(name).Parameter == "":
		return ""
	case strings.HasPrefix(name, "bottlerocket-"):
		return "Bottlerocket"
	case strings.Contains(name, "-al2023-"):
		return "AL2023"
	}
	return "AL2"
}

// MinorInName returns the Kubernetes minor that an image's name reveals, or zero.
func MinorInName(name string) api.Version {
	if match := minorPattern.FindStringSubmatch(name); match != nil {
		return api.MinorOf(match[1])
	}
	return 0
}
