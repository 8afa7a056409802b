package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// raceLogPrefix begins the name of each file that the race detector writes.
const raceLogPrefix = "race."

var unsafeInFileName = regexp.MustCompile(`\W+`)

// raceOptions returns a GORACE value for the processes of a test. A program that was built with -race then writes each
// report to a file at once, so a report survives SIGKILL. Other programs ignore it.
func raceOptions(testName string) string {
	path := filepath.Join(sandbox.dir, raceLogPrefix+unsafeInFileName.ReplaceAllString(testName, "_"))
	return "atexit_sleep_ms=0 log_path='" + path + "'"
}

// checkRaceLogs returns an error with every race report in dir. A file's name has the test's name and the process ID.
func checkRaceLogs(dir string) error {
	logs, err := filepath.Glob(filepath.Join(dir, raceLogPrefix+"*"))
	for _, path := range logs {
		report, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, fmt.Errorf("FAIL: data race in %s:\n%s", filepath.Base(path), report))
	}
	return err
}

func TestRaceReportFailsTheSuite(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, checkRaceLogs(dir))

	path := filepath.Join(dir, raceLogPrefix+"TestUpgrade.42")
	require.NoError(t, os.WriteFile(path, []byte("WARNING: DATA RACE"), 0o600))
	require.ErrorContains(t, checkRaceLogs(dir), "TestUpgrade.42:\nWARNING: DATA RACE")
}
