package api

import (
	"fmt"
	"strconv"
	"strings"
)

// Surge is how many of a group's nodes are replaced at once. It is written as a count, such as 5, or as a share of the
// group, such as "33%". Zero means that it was not given. Use a conversion for a count, and SurgePercent for a share.
type Surge int

// DefaultSurge applies where eksflow itself replaces nodes, unless a surge is given.
const DefaultSurge Surge = -10

// MaxSurgeNodes is the most nodes that are replaced at once, whatever the share. EKS has the same limit.
const MaxSurgeNodes = 100

// SurgePercent returns a share from 1 to 100 percent.
func SurgePercent(percent int) Surge { return Surge(-percent) }

// Percent returns the share, or zero for a count.
func (s Surge) Percent() int { return max(-int(s), 0) }

// Of returns how many nodes of a group are replaced at once. A share is rounded up, and zero is DefaultSurge.
func (s Surge) Of(nodes int) int {
	switch {
	case s == 0:
		return DefaultSurge.Of(nodes)
	case s > 0:
		return min(int(s), MaxSurgeNodes)
	}
	return min(max((nodes*s.Percent()+99)/100, 1), MaxSurgeNodes)
}

// String returns the surge as "5" or "33%".
func (s Surge) String() string {
	if s < 0 {
		return strconv.Itoa(s.Percent()) + "%"
	}
	return strconv.Itoa(int(s))
}

// SchemaPattern returns the regular expression that a surge in a file matches.
func (Surge) SchemaPattern() string { return `^(100|[1-9][0-9]?) ?%?$` }

// MarshalText implements encoding.TextMarshaler.
func (s Surge) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalJSON accepts a count as a number too, as a request may have it.
func (s *Surge) UnmarshalJSON(data []byte) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if unquoted, err := strconv.Unquote(text); err == nil {
		text = unquoted
	}
	return s.UnmarshalText([]byte(text))
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Surge) UnmarshalText(data []byte) error {
	digits, isShare := strings.CutSuffix(strings.TrimSpace(string(data)), "%")
	// A generator that has only floats writes 4 as 4.0.
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(digits), ".0"))
	if err != nil || n < 1 || n > MaxSurgeNodes {
		return fmt.Errorf("%.40q is not a surge; write a count from 1 to %d, or a share from 1%% to 100%%", data,
			MaxSurgeNodes)
	}
	*s = Surge(n)
	if isShare {
		*s = SurgePercent(n)
	}
	return nil
}
