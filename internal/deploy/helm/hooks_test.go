package helm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHooksAreOrderedNamedAndRunOncePerEvent(t *testing.T) {
	revision, err := chartOf(t, "", `
{apiVersion: batch/v1, kind: Job,
  metadata: {name: a, annotations: {helm.sh/hook: "pre-install,post-install", helm.sh/hook-weight: "5"}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: z-, annotations: {helm.sh/hook: pre-install}}}
`).Render(inputAt(34, nil))
	require.NoError(t, err)
	hooks, err := revision.PendingHooks(PreInstall)
	require.NoError(t, err)
	var names []string
	for _, hook := range hooks {
		names = append(names, hook.Objects[0].GetName())
		hook.SetPhase(Succeeded)
	}
	require.Equal(t, []string{"z-pre-install-1", "a"}, names)

	revision.MarkHooksDone(PreInstall)
	hooks, err = revision.PendingHooks(PreInstall)
	require.NoError(t, err)
	require.Empty(t, hooks)
	hooks, err = revision.PendingHooks(PostInstall)
	require.NoError(t, err)
	require.Len(t, hooks, 1)
	require.Empty(t, hooks[0].Phase(), "a hook of both events runs again")
}
