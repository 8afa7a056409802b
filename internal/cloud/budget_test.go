package cloud_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/cloud"
)

func TestPollsYieldToOtherCalls(t *testing.T) {
	const perSecond, pollers = 20, 200
	pool, _, described := fakeAWS(t, perSecond, time.Hour)
	session, err := pool.Session(t.Context(), in("111111111111"), "run")
	require.NoError(t, err)
	var polls sync.WaitGroup
	defer polls.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range pollers {
		polls.Go(func() { _, _ = session.Cluster(cloud.Polling(ctx), "shop") }) // Most are cancelled.
	}
	require.Eventually(t, func() bool { return described.Load() > perSecond+5 }, time.Minute, 10*time.Millisecond, "polls use what is spare")

	_, err = session.Cluster(ctx, "shop")
	require.NoError(t, err)
	require.Less(t, described.Load(), int32(pollers/2), "the call did not queue behind every poll")
}

func TestRunsThatStartTogetherShareASessionAndWhatEKSOffers(t *testing.T) {
	pool, assumed, described := fakeAWS(t, 1e6, time.Hour)
	read := func(account, addon string) error {
		session, err := pool.Session(t.Context(), in(account), "run")
		if err == nil {
			_, err = session.AddonVersions(t.Context(), addon)
		}
		return err
	}
	failures := make(chan error)
	for range 20 {
		go func() { failures <- read("111111111111", "coredns") }()
	}
	for range 20 {
		require.NoError(t, <-failures)
	}
	require.EqualValues(t, 1, assumed.Load())
	require.EqualValues(t, 1, described.Load())
	require.NoError(t, read("111111111111", "vpc-cni"))
	require.NoError(t, read("222222222222", "coredns"))
	require.EqualValues(t, 3, described.Load(), "add-ons and principals share nothing")
}
