package spec_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestWindowsAcrossAChangeOfTheClocks(t *testing.T) {
	// New York skips 02:00 to 03:00 on 14 March 2027, and repeats 01:00 to 02:00 on 7 November.
	for name, test := range map[string]struct{ start, end, now, opens, closes string }{
		"a night that is an hour short": {
			"22:00", "04:00", "2027-03-13T12:00:00Z", "2027-03-14T03:00:00Z", "2027-03-14T08:00:00Z",
		},
		"a night that is an hour long": {
			"22:00", "04:00", "2027-11-06T12:00:00Z", "2027-11-07T02:00:00Z", "2027-11-07T09:00:00Z",
		},
		"a start that the clocks skip": {
			"02:30", "05:00", "2027-03-14T00:00:00Z", "2027-03-14T07:00:00Z", "2027-03-14T09:00:00Z",
		},
		"a window that the clocks skip whole": {
			"02:10", "02:50", "2027-03-14T00:00:00Z", "2027-03-15T06:10:00Z", "2027-03-15T06:50:00Z",
		},
		"an end that they show twice": {
			"00:00", "01:30", "2027-11-07T00:00:00Z", "2027-11-07T04:00:00Z", "2027-11-07T05:30:00Z",
		},
	} {
		t.Run(name, func(t *testing.T) {
			now, err := time.Parse(time.RFC3339, test.now)
			require.NoError(t, err)
			opening, err := spec.NextOpening([]api.Window{
				{Start: test.start, End: test.end, TimeZone: "America/New_York"},
			}, now)
			require.NoError(t, err)
			require.Equal(t, []string{test.opens, test.closes}, []string{
				opening.Opens.Format(time.RFC3339), opening.Closes.Format(time.RFC3339),
			})
		})
	}
}

func TestAnOpenWindowAgreesWithTheClockOnTheWall(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{
			"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu",
			"Pacific/Chatham",
		}).Draw(t, "zone")
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		start := 15 * rapid.IntRange(0, 95).Draw(t, "start")
		length := 15 * rapid.IntRange(1, 95).Draw(t, "length")
		day := rapid.IntRange(0, 6).Draw(t, "day")
		clock := func(minutes int) string { return fmt.Sprintf("%02d:%02d", minutes/60%24, minutes%60) }
		window := api.Window{
			Days: api.Day("").Values()[day : day+1], Start: clock(start), End: clock(start + length), TimeZone: name,
		}
		now := time.Date(2027, time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, zone)
		if _, change := now.ZoneBounds(); !change.IsZero() {
			now = change.Add(-time.Duration(rapid.IntRange(0, 72).Draw(t, "before")) * time.Hour)
		}

		opening, err := spec.NextOpening([]api.Window{window}, now)
		require.NoError(t, err)
		require.True(t, opening.Closes.After(now))
		for at := opening.Opens.In(zone); at.Before(opening.Closes); at = at.Add(15 * time.Minute) {
			const week = 7 * 24 * 60
			since := ((int(at.Weekday())-day)*24*60 + at.Hour()*60 + at.Minute() - start + week) % week
			require.Less(t, since, length, "%s is outside %v", at, window)
		}
	})
}
