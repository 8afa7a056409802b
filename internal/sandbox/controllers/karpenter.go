package controllers

import (
	"context"
	"errors"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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

// karpenter keeps a fixed number of nodes in each pool, whatever pods are pending.
type karpenter struct {
	Cluster
	cloud     *cloud
	machines  map[types.UID]*machine
	deletions deletions
}

func newKarpenter(c Cluster) *karpenter {
	return &karpenter{Cluster: c, cloud: newCloud(c), machines: map[types.UID]*machine{}, deletions: deletions{}}
}

func (k *karpenter) pass(ctx context.Context) error {
	// Claims first, so that a claim's pool is missing only if it was deleted.
	claims, claimsErr := k.list(ctx, nodeClaims)
	pools, err := k.list(ctx, nodePools)
	if err := errors.Join(claimsErr, err); err != nil {
		return err
	}
	err = k.each(ctx, nodeClasses, func(class *object) error {
		if deleting(class) && (len(claims) > 0 || !k.deletions.due(class, k.Delay())) {
			return nil
		}
		return k.setFinalizer(ctx, nodeClasses, class, classFinalizer, !deleting(class))
	})
	for i := range pools {
		if !deleting(&pools[i]) {
			err = errors.Join(err, ignoreOutdated(k.scale(ctx, &pools[i], claims)))
		}
	}
	for i := range claims {
		err = errors.Join(err, ignoreOutdated(k.sync(ctx, &claims[i], pools)))
	}
	return err
}

func (k *karpenter) scale(ctx context.Context, pool *object, claims []object) error {
	want, err := strconv.Atoi(pool.GetAnnotations()["sandbox.eksflow.io/nodes"])
	if err != nil {
		want = 1
	}
	for i := range claims {
		if claim := &claims[i]; metav1.IsControlledBy(claim, pool) && !deleting(claim) {
			if want--; want < 0 {
				return k.deleteClaim(ctx, claim)
			}
		}
	}
	for range want {
		claim := &object{Object: fields{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "spec": fields{}}}
		if spec := field(pool, "spec", "template", "spec"); spec != nil {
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

func (k *karpenter) sync(ctx context.Context, claim *object, pools []object) error {
	m := k.machines[claim.GetUID()]
	if m == nil {
		m = &machine{Cluster: k.Cluster, cloud: k.cloud}
		k.machines[claim.GetUID()] = m
	}
	if deleting(claim) {
		if !k.deletions.due(claim, k.Delay()) {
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
		// The garbage collector would too, but takes half a minute to learn of a new CRD.
		return k.deleteClaim(ctx, claim)
	}
	if err := k.setFinalizer(ctx, nodeClaims, claim, claimFinalizer, true); err != nil {
		return err
	}
	return m.launch(ctx, claim)
}
