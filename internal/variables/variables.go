// Package variables finds and expands ${cluster:FIELD} and ${role:NAME} in JSON documents. It leaves any other text
// in ${...} alone, since manifests hold the variables of shells, Flux, CloudFormation and Grafana too.
package variables

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The kinds of variable.
const (
	Cluster = "cluster"
	Role    = "role"
)

// The fields of a cluster.
const (
	Name    = "name"
	Region  = "region"
	Account = "account"
	VPCID   = "vpcId"
)

// UnknownVPC stands in for the VPC's ID in the plan of a cluster that does not exist yet. It has an ID's form, so that
// it passes a chart's or an add-on's schema.
const UnknownVPC = "vpc-00000000000000000"

// Variable is ${Kind:Name}.
type Variable struct{ Kind, Name string }

func (v Variable) String() string { return "${" + v.Kind + ":" + v.Name + "}" }

// Lookup returns a variable's value.
type Lookup func(Variable) (string, error)

var (
	// A name has a letter, and begins with no operator, unlike a shell's ${role:-web} and ${role:2}. A second $ in
	// front escapes a variable.
	pattern = regexp.MustCompile(`\$?\$\{(cluster|role):( *(?:[0-9][0-9_-]*)?[A-Za-z][\w.-]* *)\}`)
	// grafanaFormats follow the name of a dashboard's variable, as in ${cluster:regex}.
	grafanaFormats = []string{
		"csv", "customqueryparam", "date", "distributed", "doublequote", "glob", "html", "join", "json", "lucene",
		"percentencode", "pipe", "queryparam", "raw", "regex", "singlequote", "sqlstring", "text", "uriencode",
	}
)

// IsReserved reports whether ${role:NAME} would be taken for Grafana's, and left alone.
func IsReserved(name string) bool { return slices.Contains(grafanaFormats, name) }

// replace returns s with each variable replaced by its value, and each escaped one by its text.
func replace(s string, lookup Lookup) (_ string, firstErr error) {
	if !strings.Contains(s, "${") {
		return s, nil
	}
	s = pattern.ReplaceAllStringFunc(s, func(match string) string {
		parts := pattern.FindStringSubmatch(match)
		v := Variable{Kind: parts[1], Name: parts[2]}
		switch {
		case IsReserved(v.Name):
			return match
		case strings.HasPrefix(match, "$$"):
			return match[1:]
		case v.Kind == Cluster && !slices.Contains([]string{Name, Region, Account, VPCID}, v.Name):
			firstErr = cmp.Or(firstErr, fmt.Errorf("%.60s is not a variable; write ${cluster:name}, "+
				"${cluster:region}, ${cluster:account} or ${cluster:vpcId}, or $${ for plain text", v))
			return match
		}
		value, err := lookup(v)
		firstErr = cmp.Or(firstErr, err)
		return value
	})
	return s, firstErr
}

// Expand returns a JSON document with the variables in its keys and strings replaced. A value stays inside its string,
// so it never becomes a number or a boolean.
func Expand(document json.RawMessage, lookup Lookup) (json.RawMessage, error) {
	expanded, err := replace(string(document), func(v Variable) (string, error) {
		value, err := lookup(v)
		quoted, _ := json.Marshal(value) // A string always encodes.
		return string(quoted[1 : len(quoted)-1]), err
	})
	if expanded == string(document) {
		return document, err
	}
	return json.RawMessage(expanded), err
}

// ExpandText returns s with its variables replaced.
func ExpandText(s string, lookup Lookup) (string, error) { return replace(s, lookup) }

// Mask returns s with a letter in place of each variable, for checks of the text around them.
func Mask(s string) string {
	masked, _ := replace(s, func(Variable) (string, error) { return "x", nil }) // Check reports a misspelt one.
	return masked
}

// In reports whether s has a variable, even a misspelt or an escaped one.
func In(s string) bool { return pattern.MatchString(s) }

// IsOne reports whether s is one variable, and nothing else.
func IsOne(s string) bool { return s != "x" && Mask(s) == "x" }

// AnyRole is the check of a role's name for a caller that has no list of roles.
func AnyRole(string) error { return nil }

// Check returns an error that names the first field with a misspelt variable, or with a role that checkRole refuses.
// It is deterministic, though its decoder uses maps.
//
//workflowcheck:ignore
func Check(document json.RawMessage, checkRole func(name string) error) error {
	var tree any
	if !In(string(document)) {
		return nil
	}
	_ = json.Unmarshal(document, &tree) // A document that does not parse is reported as that.
	return checkTree("", tree, func(v Variable) (string, error) {
		if v.Kind == Role {
			return "", checkRole(v.Name)
		}
		return "", nil
	})
}

func checkTree(path string, tree any, lookup Lookup) (err error) {
	switch node := tree.(type) {
	case string:
		if _, err = replace(node, lookup); err != nil && path != "" {
			err = fmt.Errorf("at %.200s: %w", strings.TrimPrefix(path, "."), err)
		}
	case []any:
		for i, element := range node {
			err = cmp.Or(err, checkTree(fmt.Sprintf("%s[%d]", path, i), element, lookup))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			err = cmp.Or(err, checkTree(path, key, lookup), checkTree(path+"."+key, node[key], lookup))
		}
	}
	return err
}
