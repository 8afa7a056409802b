package controllers

import (
	"context"
	"errors"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/sandbox/images"
)

const (
	poolLabel      = "karpenter.sh/nodepool"
	claimFinalizer = "karpenter.sh/termination"
	classFinalizer = "karpenter.k8s.aws/termination"
)

var (
	nodePools   = resource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = resource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = resource{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}
)

// karpenter keeps a fixed number of nodes in each pool, regardless of pending pods, and replaces drifted nodes.
type karpenter struct {
	Cluster
	aws       *awsClients
	machines  map[types.UID]*machine
	deletions deletionTimes
	classes   map[types.UID]classStatus
	// pins holds the Kubernetes minor of each set of AMI selector terms.
	pins map[string]string
}

func newKarpenter(c Cluster) *karpenter {
	return &karpenter{
		Cluster: c, aws: newAWSClients(c), machines: map[types.UID]*machine{}, deletions: deletionTimes{},
		classes: map[types.UID]classStatus{}, pins: map[string]string{},
	}
}

func (k *karpenter) reconcile(ctx context.Context) error {
	// List claims first, so that a claim's pool is missing only if it was deleted.
	claims, claimsErr := k.list(ctx, nodeClaims)
	pools, poolsErr := k.list(ctx, nodePools)
	classes, err := k.list(ctx, nodeClasses)
	if err := errors.Join(claimsErr, poolsErr, err); err != nil {
		return err
	}
	pools = slices.DeleteFunc(pools, isAutoModePool)
	for i := range classes {
		if class := &classes[i]; !isDeleting(class) || len(claims) == 0 && k.deletions.track(class) >= k.Delay() {
			err = errors.Join(err,
				ignoreStale(k.setFinalizer(ctx, nodeClasses, class, classFinalizer, !isDeleting(class))))
		}
		err = errors.Join(err, k.syncClassStatus(ctx, &classes[i]))
	}
	imageOf := map[string]images.Image{}
	for i := range pools {
		pool := &pools[i]
		image, classReady := k.imageFor(pool, classes)
		imageOf[pool.GetName()] = image
		err = errors.Join(err, k.setConditions(ctx, nodePools, pool, classReady))
		// A pool that is not Ready launches nothing, so it replaces nothing either.
		if classReady.Status == metav1.ConditionTrue && !isDeleting(pool) {
			err = errors.Join(err, ignoreStale(k.scale(ctx, pool, claims, image)))
		}
	}
	for i := range claims {
		image, pooled := imageOf[claims[i].GetLabels()[poolLabel]]
		if !pooled {
			image = images.Optimized(k.Version())
		}
		err = errors.Join(err, ignoreStale(k.syncClaim(ctx, &claims[i], pools, image)))
	}
	return err
}

// scale keeps a pool at its size. To replace a drifted node it adds one, then deletes that node's claim.
func (k *karpenter) scale(ctx context.Context, pool *object, claims []object, image images.Image) error {
	want, err := strconv.Atoi(pool.GetAnnotations()["sandbox.eksflow.io/nodes"])
	if err != nil {
		want = 1
	}
	var owned []*object
	for i := range claims {
		if metav1.IsControlledBy(&claims[i], pool) {
			owned = append(owned, &claims[i])
		}
	}
	live := slices.DeleteFunc(slices.Clone(owned), func(claim *object) bool { return isDeleting(claim) })
	// A budget decides only whether a replacement starts.
	mayReplace := len(live) > want || !isDriftBlocked(pool)
	if next, allJoined := k.nextDrifted(live, image); next != nil && len(live) == len(owned) && mayReplace {
		if len(live) > want && allJoined {
			return k.deleteClaim(ctx, next)
		}
		want++
	}
	want = max(want, 0)
	if len(live) > want {
		return k.deleteClaim(ctx, live[want])
	}
	return k.createClaims(ctx, pool, want-len(live))
}

func (k *karpenter) createClaims(ctx context.Context, pool *object, count int) error {
	for range count {
		claim := &object{Object: fields{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "spec": fields{}}}
		if spec := nestedField(pool, "spec", "template", "spec"); spec != nil {
			claim.Object["spec"] = spec
		}
		claim.SetGenerateName(pool.GetName() + "-")
		claim.SetLabels(map[string]string{poolLabel: pool.GetName()})
		claim.SetFinalizers([]string{claimFinalizer})
		claim.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(pool, pool.GroupVersionKind())})
		if _, err := k.Dynamic.Resource(nodeClaims).Create(ctx, claim, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (k *karpenter) deleteClaim(ctx context.Context, claim *object) error {
	unchanged := &metav1.Preconditions{ResourceVersion: new(claim.GetResourceVersion())}
	return k.Dynamic.Resource(nodeClaims).Delete(ctx, claim.GetName(), metav1.DeleteOptions{Preconditions: unchanged})
}

func (k *karpenter) syncClaim(ctx context.Context, claim *object, pools []object, image images.Image) error {
	m := k.machines[claim.GetUID()]
	if m == nil {
		m = &machine{Cluster: k.Cluster, aws: k.aws}
		k.machines[claim.GetUID()] = m
	}
	if m.instance == "" {
		m.image = image
	}
	if isDeleting(claim) {
		if k.deletions.track(claim) < k.Delay() {
			return nil
		}
		if gone, err := m.terminate(ctx); !gone {
			return err
		}
		return k.setFinalizer(ctx, nodeClaims, claim, claimFinalizer, false)
	}
	owned := slices.ContainsFunc(pools, func(pool object) bool {
		return metav1.IsControlledBy(claim, &pool) && !hasFinalizer(&pool, metav1.FinalizerDeleteDependents)
	})
	if !owned && metav1.GetControllerOf(claim) != nil {
		// The garbage collector would also delete it, but takes half a minute to discover a new CRD.
		return k.deleteClaim(ctx, claim)
	}
	if err := k.setFinalizer(ctx, nodeClaims, claim, claimFinalizer, true); err != nil {
		return err
	}
	return m.launch(ctx, claim)
}
