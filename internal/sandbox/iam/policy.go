package iam

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Policy is an identity-based policy, in the part of IAM's language that the sandbox evaluates.
type Policy struct {
	Version   string
	Statement []statement
}

type statement struct {
	Sid, Effect      string
	Action, Resource stringList
	// Condition has values by operator and key.
	Condition map[string]map[string]stringList
}

// stringList is a JSON string or an array of strings.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*l = stringList{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// comparisons holds the condition operators that have no negation, prefix or suffix.
var comparisons = map[string]func(wanted, given []string) bool{
	"StringEquals": anyEqual, "Bool": anyEqual, "StringLike": anyLike, "ArnLike": anyLike, "ArnEquals": anyLike,
}

// parseOperator returns a function that reports whether a request's values for a key, which may be empty, satisfy a
// condition's values. It returns nil for an operator that the sandbox lacks.
func parseOperator(name string) func(wanted, given []string) bool {
	if name == "Null" {
		return func(wanted, given []string) bool { return slices.Contains(wanted, fmt.Sprint(len(given) == 0)) }
	}
	name, forAll := strings.CutPrefix(name, "ForAllValues:")
	name, forAny := strings.CutPrefix(name, "ForAnyValue:")
	name, ifExists := strings.CutSuffix(name, "IfExists")
	compare, negated := comparisons[strings.Replace(name, "Not", "", 1)], strings.Contains(name, "Not")
	if compare == nil {
		return nil
	}
	return func(wanted, given []string) bool {
		holds := func(value string) bool { return compare(wanted, []string{value}) != negated }
		switch {
		case ifExists && len(given) == 0:
			return true
		case forAll, negated && !forAny:
			return !slices.ContainsFunc(given, func(value string) bool { return !holds(value) })
		}
		return slices.ContainsFunc(given, holds)
	}
}

func anyEqual(wanted, given []string) bool {
	return slices.ContainsFunc(given, func(value string) bool { return slices.Contains(wanted, value) })
}

func anyLike(patterns, given []string) bool {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(given,
			regexp.MustCompile("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$").MatchString)
	})
}

// ParsePolicy parses a policy document. It rejects what the sandbox cannot evaluate, such as NotAction.
func ParsePolicy(document string) (Policy, error) {
	var p Policy
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return p, err
	}
	for _, s := range p.Statement {
		if s.Effect != "Allow" && s.Effect != "Deny" {
			return p, fmt.Errorf("the effect %q is neither Allow nor Deny", s.Effect)
		}
		for operator := range s.Condition {
			if parseOperator(operator) == nil {
				return p, fmt.Errorf("the sandbox does not implement the condition operator %s", operator)
			}
		}
	}
	return p, nil
}

// Request is one action on one resource.
type Request struct {
	Action, Resource string
	// Context has the values of condition keys.
	Context map[string][]string
}

// Decision is the result of evaluating a request, in the policy simulator's spelling.
type Decision string

// The decisions.
const (
	Allowed      Decision = "allowed"
	ImplicitDeny Decision = "implicitDeny"
	ExplicitDeny Decision = "explicitDeny"
)

// PutPolicy adds or replaces a named policy. The principal is a user's or role's ARN without its path.
func (d *Directory) PutPolicy(principal, name string, policy Policy) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.policies == nil {
		d.policies = map[string]map[string]Policy{}
	}
	if d.policies[principal] == nil {
		d.policies[principal] = map[string]Policy{}
	}
	d.policies[principal][name] = policy
}

// DeletePolicy removes a named policy. A principal that loses its last is an administrator again.
func (d *Directory) DeletePolicy(principal, name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.policies[principal], name)
	if len(d.policies[principal]) == 0 {
		delete(d.policies, principal)
	}
}

func (d *Directory) statementsOf(p Principal) (all []statement, restricted bool) {
	kind := "user"
	if p.IsRole {
		kind = "role"
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	policies, restricted := d.policies["arn:aws:iam::"+p.Account+":"+kind+"/"+p.Name]
	for _, policy := range policies {
		all = append(all, policy.Statement...)
	}
	return all, restricted
}

// IsRestricted reports whether a principal has a policy. One without any is an administrator.
func (d *Directory) IsRestricted(p Principal) bool {
	_, restricted := d.statementsOf(p)
	return restricted
}

// Evaluate decides a request. An explicit Deny wins; otherwise the request needs an Allow.
func (d *Directory) Evaluate(p Principal, r Request) Decision {
	statements, restricted := d.statementsOf(p)
	if !restricted {
		return Allowed
	}
	decision := ImplicitDeny
	for _, s := range statements {
		if !s.matches(r) {
			continue
		}
		if s.Effect == "Deny" {
			return ExplicitDeny
		}
		decision = Allowed
	}
	return decision
}

func (s statement) matches(r Request) bool {
	for operator, keys := range s.Condition {
		for key, wanted := range keys {
			if !parseOperator(operator)(wanted, r.Context[key]) {
				return false
			}
		}
	}
	return anyLike(s.Action, []string{r.Action}) && anyLike(s.Resource, []string{r.Resource})
}

// MissingKeys returns the condition keys that a principal's policies use and a request lacks. As in the policy
// simulator, this includes statements about other actions.
func (d *Directory) MissingKeys(p Principal, r Request) []string {
	statements, _ := d.statementsOf(p)
	missing := map[string]bool{}
	for _, s := range statements {
		for _, keys := range s.Condition {
			for key := range keys {
				if _, given := r.Context[key]; !given {
					missing[key] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(missing))
}
