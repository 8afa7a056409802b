package controllers

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// Version is a controller's version, without any suffix. The zero value is an unknown version.
type Version struct {
	text                string
	major, minor, patch int
}

// versionPrefix requires a dot, so that a date or a commit hash is not mistaken for a version.
var versionPrefix = regexp.MustCompile(`^v?(([0-9]{1,6})\.([0-9]{1,6})(?:\.([0-9]{1,6}))?)(?:$|[-+_.])`)

// ParseVersion returns the version that a tag or a label starts with, such as 1.24.2 of 1.24.2-distroless.
func ParseVersion(s string) Version {
	match := versionPrefix.FindStringSubmatch(s)
	if match == nil {
		return Version{}
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // A missing patch is 0.
		return n
	}
	return Version{text: match[1], major: number(match[2]), minor: number(match[3]), patch: number(match[4])}
}

// String returns the version with no leading v, or "" if it is unknown.
func (v Version) String() string { return v.text }

// IsKnown reports whether there is a version.
func (v Version) IsKnown() bool { return v.text != "" }

// HasPatch reports whether the version has all three numbers.
func (v Version) HasPatch() bool { return strings.Count(v.text, ".") == 2 }

// AtLeast reports whether v is other or newer. A tag with no patch floats, so it counts as its minor's newest.
func (v Version) AtLeast(other Version) bool {
	order := v.compareMinor(other)
	return order > 0 || order == 0 && (!v.HasPatch() || v.patch >= other.patch)
}

func (v Version) compareMinor(other Version) int {
	return cmp.Or(cmp.Compare(v.major, other.major), cmp.Compare(v.minor, other.minor))
}
