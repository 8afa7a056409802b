package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The worker's image has no zone files.

	"github.com/eksflow/eksflow/internal/strict"
)

// Window is a time of the week at which disruptive steps may start.
type Window struct {
	Days     []Day  `json:"days,omitempty" doc:"The days on which it opens. Every day, if left out."`
	Start    string `json:"start" schema:"required" doc:"By the zone's clock, such as 22:00."`
	End      string `json:"end" schema:"required" doc:"On the next day, unless it is after start."`
	TimeZone string `json:"timeZone" schema:"required" doc:"An IANA name, such as Europe/Berlin or UTC."`
}

// Day is a day of the week.
type Day string

// Values lists the days, in the order of time.Weekday.
func (Day) Values() []Day { return []Day{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"} }

// UnmarshalText takes a day's name in full or in short, in any case.
func (d *Day) UnmarshalText(data []byte) error {
	for i, short := range d.Values() {
		if name := string(data); strings.EqualFold(name, string(short)) || strings.EqualFold(name, time.Weekday(i).String()) {
			*d = short
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a day of the week; write it like Mon or Monday", data)
}

// Opening is one occurrence of a window.
type Opening struct {
	Opens  time.Time `json:"opens"`
	Closes time.Time `json:"closes"`
}

const maxWindows = 20

var clockTime = regexp.MustCompile(`^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$`)

// checkWindows checks maintenance windows. It is deterministic as long as no time zone is ever withdrawn.
//
//workflowcheck:ignore
func checkWindows(ps *strict.Problems, path string, windows []Window) {
	if len(windows) > maxWindows {
		ps.Add(path, "has %d items; give at most %d", len(windows), maxWindows)
		return
	}
	for i, w := range windows {
		at := fmt.Sprintf("%s[%d]", path, i)
		required(ps, at+".start", w.Start, clockTime, "a time of day, such as 22:00")
		required(ps, at+".end", w.End, clockTime, "a time of day, such as 04:00")
		if _, err := time.LoadLocation(w.TimeZone); err != nil || w.TimeZone == "" || w.TimeZone == "Local" {
			ps.Add(at+".timeZone", "%.60q is not a time zone; give an IANA name, such as Europe/Berlin or UTC", w.TimeZone)
		}
		if w.Days != nil && len(w.Days) == 0 {
			ps.Add(at+".days", "is empty, so the window would never open; name some days, or leave it out")
		}
		if w.Start != "" && sinceMidnight(w.Start) == sinceMidnight(w.End) || w.Start == "24:00" && sinceMidnight(w.End) == 0 {
			ps.Add(at+".end", "equals start; for a whole day give 00:00 and 24:00")
		}
	}
}

func sinceMidnight(clock string) time.Duration {
	var hours, minutes time.Duration
	_, _ = fmt.Sscanf(clock, "%d:%d", &hours, &minutes) // Validation reports any other form.
	return hours*time.Hour + minutes*time.Minute
}

// NextOpening returns the opening that contains now, or else the next one. The windows must be valid.
func NextOpening(windows []Window, now time.Time) (next Opening, err error) {
	for _, w := range windows {
		zone, err := time.LoadLocation(w.TimeZone)
		if err != nil {
			return next, err
		}
		year, month, day := now.In(zone).Date()
		// A daylight saving change can skip one week's opening, so look two weeks ahead.
		for ahead := -2; ahead <= 14; ahead++ {
			date := time.Date(year, month, day+ahead, 0, 0, 0, 0, time.UTC)
			o := w.openingOn(date, zone)
			if (len(w.Days) == 0 || slices.Contains(w.Days, Day("").Values()[date.Weekday()])) &&
				o.Closes.After(now) && o.Closes.After(o.Opens) && (next.Opens.IsZero() || o.Opens.Before(next.Opens)) {
				next = o
			}
		}
	}
	return next, nil
}

// openingOn returns the window's opening on a date. If a time occurs twice that day, it picks the shorter opening.
func (w Window) openingOn(date time.Time, zone *time.Location) Opening {
	start, end := sinceMidnight(w.Start), sinceMidnight(w.End)
	if end <= start {
		end += 24 * time.Hour
	}
	_, opens := instantsOf(date.Add(start), zone)
	closes, _ := instantsOf(date.Add(end), zone)
	return Opening{Opens: opens.UTC(), Closes: closes.UTC()}
}

// instantsOf returns the first and last instants at which a zone's clocks show wall's UTC reading. If they skip that
// time, both are the instant of the skip.
func instantsOf(wall time.Time, zone *time.Location) (first, last time.Time) {
	reading := func(near time.Time) (time.Time, bool) {
		_, offset := near.In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second)
		_, then := at.In(zone).Zone()
		return at, then == offset
	}
	first, firstHolds := reading(wall.Add(-24 * time.Hour))
	last, lastHolds := reading(wall.Add(24 * time.Hour))
	switch {
	case firstHolds && lastHolds:
		return first, last
	case firstHolds:
		return first, first
	case lastHolds:
		return last, last
	}
	skip, _ := first.In(zone).ZoneBounds()
	return skip, skip
}
