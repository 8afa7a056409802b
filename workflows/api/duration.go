package api

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxDuration is the longest Duration that decodes.
const MaxDuration = 30 * 24 * time.Hour

// Duration is written as text, such as "90s", "1h30m" or "2d". A day is 24 hours.
type Duration time.Duration

// String returns the duration without trailing zero units, such as "1h30m".
func (d Duration) String() string {
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(data []byte) error {
	parsed, err := time.ParseDuration(leadingDays.ReplaceAllStringFunc(string(data), daysAsHours))
	if err != nil || parsed < 0 || parsed > MaxDuration {
		return fmt.Errorf("%.40q is not a duration from 0s to %s; write it like \"90s\", \"20m\", \"2h\" or \"1d\"",
			data, Duration(MaxDuration))
	}
	*d = Duration(parsed)
	return nil
}

var leadingDays = regexp.MustCompile(`^[0-9]{1,6}(\.[0-9]{1,6})?d`)

// daysAsHours rewrites "2d" as "48h", since time.ParseDuration has no unit for days.
func daysAsHours(days string) string {
	count, _ := strconv.ParseFloat(strings.TrimSuffix(days, "d"), 64) // leadingDays admits only numbers.
	return strconv.FormatFloat(count*24, 'f', 6, 64) + "h"
}
