package sweep_test

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	owned      = "kubernetes.io/cluster/shop=owned"
	csi        = "ebs.csi.aws.com/cluster-name=shop"
	cni        = "cluster.k8s.amazonaws.com/name=shop"
	controller = "elbv2.k8s.aws/cluster=shop"
	ingress    = "ingress.k8s.aws/stack=default/web"
)

// approving returns the context of a sweep that may delete stateless resources, and these volumes.
func approving(t *testing.T, volumes ...string) context.Context {
	approval := guard.Approval{Rules: []api.DeleteRule{guard.ControllerCreated}}
	for _, id := range volumes {
		approval.Keys = append(approval.Keys, guard.Key(guard.AWSRef(api.AWSVolume, id)))
	}
	return awstest.WriteContext(t, approval)
}

// runSweep makes passes until the sweep ends, and lets its time expire at the fourth. It returns the survivors by ID.
func runSweep(t *testing.T, a *account, volumes ...string) (map[string]api.Survivor, error) {
	sweeper := sweep.New("shop", teardown.SweepIntent{Volumes: volumes})
	ctx := approving(t, volumes...)
	for pass := 1; ; pass++ {
		require.LessOrEqual(t, pass, 4, "the sweep did not end when its time expired")
		survivors, err := sweeper.Pass(ctx, a.session, pass == 4)
		if _, waiting := errors.AsType[*problem.NotYet](err); waiting {
			continue
		}
		byID := map[string]api.Survivor{}
		for _, survivor := range survivors {
			byID[survivor.ID] = survivor
		}
		return byID, err
	}
}

func TestSweepDeletesWhatControllersCreatedInDependencyOrder(t *testing.T) {
	a := newAccount(t, map[string]*resource{
		"sg-1":    tagged(api.AWSSecurityGroup, controller, ingress),
		"vol-1":   tagged(api.AWSVolume, csi),
		"eni-1":   tagged(api.AWSNetworkInterface, cni),
		"arn:tg":  tagged(api.AWSTargetGroup, controller, ingress),
		"arn:alb": tagged(api.AWSLoadBalancer, controller, ingress),
		"classic": tagged(api.AWSLoadBalancer, owned, "kubernetes.io/service-name=default/web"),
		"i-1":     tagged(api.AWSInstance, owned, "karpenter.sh/nodepool=default"),
	})
	survivors, err := runSweep(t, a, "vol-1")
	require.NoError(t, err)
	require.Empty(t, survivors)
	require.Equal(t, []string{"i-1", "arn:alb", "classic", "arn:tg", "eni-1", "vol-1", "sg-1"}, a.deletedInOrder())

	survivors, err = runSweep(t, a, "vol-1")
	require.NoError(t, err, "a repeat finds nothing to do")
	require.Empty(t, survivors)
}

func TestSweepDeletesOnlyVolumesThatWereApprovedAndAreNotProtected(t *testing.T) {
	attached := tagged(api.AWSVolume, csi)
	attached.attachedTo = "i-terraform"
	a := newAccount(t, map[string]*resource{
		"vol-approved":      tagged(api.AWSVolume, csi),
		"vol-attached":      attached,
		"vol-other-cluster": tagged(api.AWSVolume, "ebs.csi.aws.com/cluster-name=shop2"),
		"vol-retained":      tagged(api.AWSVolume, csi, teardown.RetainedTag+"=shop"),
		"vol-terraform":     tagged(api.AWSVolume, owned),
		"vol-unapproved":    tagged(api.AWSVolume, csi),
		"i-terraform":       tagged(api.AWSInstance, owned),
	})
	survivors, err := runSweep(t, a, "vol-approved", "vol-attached", "vol-other-cluster", "vol-retained",
		"vol-terraform")
	require.NoError(t, err)
	require.Equal(t, []string{"vol-approved"}, a.deletedInOrder())
	require.ElementsMatch(t, a.remaining(), slices.Collect(maps.Keys(survivors)))
	require.True(t, survivors["vol-unapproved"].Intended)
}

func TestSweepLeavesOtherOwnersResources(t *testing.T) {
	a := newAccount(t, map[string]*resource{
		"arn:other-cluster": tagged(api.AWSLoadBalancer, "elbv2.k8s.aws/cluster=shop2", ingress),
		"arn:users-own":     tagged(api.AWSTargetGroup, controller),
		"i-in-group":        tagged(api.AWSInstance, owned, "karpenter.sh/nodepool=a", "aws:autoscaling:groupName=g"),
		"sg-terraform":      tagged(api.AWSSecurityGroup, owned),
		"snap-1":            tagged(api.AWSSnapshot, csi),
	})
	survivors, err := runSweep(t, a)
	require.NoError(t, err)
	require.Empty(t, a.deletedInOrder())
	require.Equal(t, []string{"arn:users-own", "i-in-group", "sg-terraform", "snap-1"},
		slices.Sorted(maps.Keys(survivors)))
}

func TestSweepDeletesNothingOnceTheClusterIsRecreated(t *testing.T) {
	a := newAccount(t, map[string]*resource{
		"vol-1": tagged(api.AWSVolume, csi), "eni-1": tagged(api.AWSNetworkInterface, cni),
	})
	a.Respond("GET /clusters/shop", `{"cluster":{}}`)
	_, err := runSweep(t, a, "vol-1")
	require.Equal(t, sweep.RecreatedError("shop"), err)
	require.Empty(t, a.deletedInOrder())
}

func TestGuardStopsASweepOfAVolumeThatThePlanDidNotName(t *testing.T) {
	a := newAccount(t, map[string]*resource{"vol-1": tagged(api.AWSVolume, csi)})
	ctx := approving(t)
	_, err := sweep.New("shop", teardown.SweepIntent{Volumes: []string{"vol-1"}}).Pass(ctx, a.session, false)
	require.ErrorIs(t, err, guard.Withheld(ctx))
	require.Empty(t, a.deletedInOrder())
}

func TestResourcesThatCannotBeDeletedAreReportedAsLeaks(t *testing.T) {
	inUse := tagged(api.AWSSecurityGroup, controller, ingress)
	inUse.deleteError = &awstest.Error{Status: http.StatusBadRequest, Code: "DependencyViolation", Message: "in use"}
	denied := tagged(api.AWSNetworkInterface, cni)
	denied.deleteError = &awstest.Error{Status: http.StatusForbidden, Code: "UnauthorizedOperation"}
	autoMode := tagged(api.AWSInstance, "eks:eks-cluster-name=shop")
	autoMode.autoMode = true
	a := newAccount(t, map[string]*resource{"sg-1": inUse, "eni-1": denied, "i-1": autoMode})
	survivors, err := runSweep(t, a)
	require.NoError(t, err)
	for id, reason := range map[string]string{
		"sg-1": "DependencyViolation: in use", "eni-1": "UnauthorizedOperation", "i-1": "Auto Mode",
	} {
		require.Contains(t, survivors[id].Reason, reason)
		require.False(t, survivors[id].Intended)
	}
	require.Len(t, a.Requests("DeleteSecurityGroup"), 3, "a refused delete is repeated")
	require.Len(t, a.Requests("DeleteNetworkInterface"), 1, "a denied delete is not")
	require.Empty(t, a.Requests("TerminateInstances"))
	require.Len(t, a.Requests("DescribeTargetGroups"), 2, "the region is listed only at the start and the end")
}

func TestServerErrorFailsThePassSoThatItIsRetried(t *testing.T) {
	a := newAccount(t, map[string]*resource{"eni-1": tagged(api.AWSNetworkInterface, cni)})
	a.Fail("DeleteNetworkInterface", http.StatusServiceUnavailable, "Unavailable", "")
	_, err := runSweep(t, a)
	require.ErrorContains(t, err, "Unavailable")
}

func TestSweepThatStartsAfterItsDeadlineStillDeletes(t *testing.T) {
	a := newAccount(t, map[string]*resource{"eni-1": tagged(api.AWSNetworkInterface, cni)})
	_, err := sweep.New("shop", teardown.SweepIntent{}).Pass(approving(t), a.session, true)
	require.ErrorAs(t, err, new(*problem.NotYet))
	require.Empty(t, a.remaining())
}

func TestLoadBalancerDeletedDuringTheListingDoesNotHideTheOthers(t *testing.T) {
	a := newAccount(t, map[string]*resource{
		"arn:gone": {kind: api.AWSLoadBalancer}, "arn:alb": tagged(api.AWSLoadBalancer, controller),
	})
	found, err := sweep.List(t.Context(), a.session, "shop")
	require.NoError(t, err)
	require.Len(t, found, 1)
	require.Equal(t, "arn:alb", found[0].ID)
}

func TestRetainedVolumesSurviveALaterSweepThatApprovesThem(t *testing.T) {
	for name, retain := range map[string]func(context.Context, *aws.Session) error{
		"by ID": func(ctx context.Context, s *aws.Session) error {
			return sweep.RetainVolumes(ctx, s, "shop", []string{"vol-kept", "vol-waived", "vol-gone"},
				[]string{"vol-waived"})
		},
		"by tag": func(ctx context.Context, s *aws.Session) error {
			return sweep.RetainAllVolumes(ctx, s, "shop", []string{"vol-waived"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAccount(t, map[string]*resource{
				"vol-kept": tagged(api.AWSVolume, csi), "vol-waived": tagged(api.AWSVolume, csi),
				"vol-terraform": tagged(api.AWSVolume, owned),
			})
			require.ErrorAs(t, retain(approving(t), a.session), new(*problem.NotYet),
				"the tag has not been read back yet")
			require.NoError(t, retain(approving(t), a.session))
			require.Len(t, a.Requests("CreateTags"), 1)
			_, err := runSweep(t, a, "vol-kept", "vol-waived")
			require.NoError(t, err)
			require.Equal(t, []string{"vol-kept", "vol-terraform"}, a.remaining())
		})
	}
}
