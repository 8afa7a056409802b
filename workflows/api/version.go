package api

import (
	"fmt"
	"regexp"
	"strconv"
)

// Version is a Kubernetes minor: 34 is written "1.34". Zero is no version.
type Version int

var (
	minorOnly   = regexp.MustCompile(`^v?1\.([1-9][0-9]{0,2})$`)
	minorWithin = regexp.MustCompile(`^v?1\.([1-9][0-9]{0,2})(?:$|[^0-9])`)
)

// ParseVersion parses a minor as users write it: 1.34 or v1.34.
func ParseVersion(s string) (Version, error) {
	v := MinorOf(s)
	switch {
	case v == 0:
		return 0, fmt.Errorf("%.40q is not a Kubernetes version; write it like \"1.34\"", s)
	case !minorOnly.MatchString(s):
		return 0, fmt.Errorf("%.40q is not an EKS version, which names only the minor; write %q", s, v)
	case v < 10:
		// Some tool on the way read 1.30 as a number.
		return 0, fmt.Errorf(
			"%q is not an EKS version; if you meant \"%s0\", put it in quotes so that it keeps its zero", s, s)
	}
	return v, nil
}

// MinorOf returns the minor of a version that a server reports, such as v1.33.4-eks-1a2b3c4, or zero if it has none.
func MinorOf(s string) Version {
	match := minorWithin.FindStringSubmatch(s)
	if match == nil {
		return 0
	}
	minor, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
	return Version(minor)
}

// String returns the version as "1.34", or "" for zero.
func (v Version) String() string {
	if v == 0 {
		return ""
	}
	return "1." + strconv.Itoa(int(v))
}

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(data []byte) (err error) {
	*v = 0
	if len(data) > 0 {
		*v, err = ParseVersion(string(data))
	}
	return err
}
