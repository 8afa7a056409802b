package helm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
)

func historyOf(t *testing.T, statuses string) *History {
	t.Helper()
	h := &History{store: storage.Init(driver.NewMemory())}
	for i, status := range strings.Fields(statuses) {
		record := &release.Release{Name: "web", Version: i + 1, Info: &release.Info{Status: release.Status(status)}}
		require.NoError(t, h.store.Create(record))
		h.revisions = append(h.revisions, &Revision{record})
	}
	return h
}

func TestHistoryTellsAnInstallFromAnUpgrade(t *testing.T) {
	for statuses, want := range map[string]struct {
		install bool
		applied []int
	}{
		"":                                      {true, nil},
		"failed pending-install":                {true, []int{1, 2}},
		"superseded uninstalled":                {true, nil},
		"superseded uninstalled failed":         {true, []int{3}},
		"superseded deployed failed failed":     {false, []int{2, 3, 4}},
		"deployed deployed":                     {false, []int{2}},
		"superseded superseded pending-upgrade": {false, []int{2, 3}},
		"superseded failed":                     {false, []int{1, 2}},
	} {
		h := historyOf(t, statuses)
		var applied []int
		for _, revision := range h.Applied() {
			applied = append(applied, revision.Number())
		}
		require.Equal(t, want.applied, applied, statuses)
		require.Equal(t, want.install, h.NeedsInstall(), statuses)
	}
}

func TestPruningDeletesFailedRevisionsBeforeGoodOnes(t *testing.T) {
	h := historyOf(t, "superseded superseded deployed"+strings.Repeat(" failed", 12))
	next := &Revision{
		&release.Release{Name: "web", Version: h.NextNumber(), Info: &release.Info{}, Labels: map[string]string{}},
	}
	h.Last().record.Labels = map[string]string{"team": "shop", "status": "failed"}
	require.NoError(t, h.Begin(next))
	require.NoError(t, h.MarkDeployed(next))
	require.NoError(t, h.SupersedeAndPrune())

	stored, err := h.store.History("web")
	require.NoError(t, err)
	releaseutil.SortByRevision(stored)
	var left []string
	for _, record := range stored {
		left = append(left, fmt.Sprint(record.Version, " ", record.Info.Status))
	}
	require.Equal(t, []string{
		"1 superseded", "2 superseded", "3 superseded", "10 failed", "11 failed", "12 failed", "13 failed",
		"14 failed", "15 failed",
		"16 deployed",
	}, left)
	require.Equal(t, map[string]string{"team": "shop"}, next.record.Labels)
}

func TestNewRevisionClosesAnInterruptedOne(t *testing.T) {
	for statuses, want := range map[string]string{
		"deployed pending-upgrade": "failed", "superseded uninstalling": "superseded",
	} {
		h := historyOf(t, statuses)
		h.Last().record.Labels = map[string]string{}
		require.NoError(t,
			h.Begin(&Revision{&release.Release{Name: "web", Version: h.NextNumber(), Info: &release.Info{}}}))
		closed, err := h.store.Get("web", 2)
		require.NoError(t, err)
		require.Equal(t, want, closed.Info.Status.String())
		require.Equal(t, "pending-upgrade", h.Last().Status())
	}
}

func TestPurgeDeletesEveryRevisionAndCanBeRepeated(t *testing.T) {
	h := historyOf(t, "superseded failed uninstalling")
	for range 2 {
		require.NoError(t, h.Purge())
	}
	left, err := h.store.ListReleases()
	require.NoError(t, err)
	require.Empty(t, left)
}
