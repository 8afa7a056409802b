package controllers

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

const (
	autoModeGroup = "eks.amazonaws.com"
	managedBy     = "app.kubernetes.io/managed-by"
)

// AutoModePools manages the NodePools of Auto Mode.
type AutoModePools struct{ Dynamic dynamic.Interface }

func isAutoModePool(pool object) bool {
	return nestedString(&pool, "spec", "template", "spec", "nodeClassRef", "group") == autoModeGroup
}

// IsDriftBlocked reports whether a pool's budgets keep its drifted nodes now.
func (p AutoModePools) IsDriftBlocked(ctx context.Context, name string) (bool, error) {
	pool, err := p.Dynamic.Resource(nodePools).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, ignoreStale(err)
	}
	return isDriftBlocked(pool), nil
}

// SyncBuiltIn creates the built-in pools that are missing, and deletes the others. It leaves edits alone.
func (p AutoModePools) SyncBuiltIn(ctx context.Context, names []string) error {
	pools := p.Dynamic.Resource(nodePools)
	existing, err := Cluster{Dynamic: p.Dynamic}.list(ctx, nodePools)
	if err != nil {
		return err
	}
	for _, pool := range existing {
		if pool.GetLabels()[managedBy] == "eks" && !slices.Contains(names, pool.GetName()) {
			if err := ignoreStale(pools.Delete(ctx, pool.GetName(), metav1.DeleteOptions{})); err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		// A new CRD takes a moment to be served.
		err := retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Steps: 200}, apierrors.IsNotFound,
			func() error {
				_, err := pools.Create(ctx, builtInPool(name), metav1.CreateOptions{FieldManager: "eks-auto-mode"})
				return err
			})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

func builtInPool(name string) *object {
	node := fields{"nodeClassRef": fields{"group": autoModeGroup, "kind": "NodeClass", "name": "default"}}
	if name == "system" {
		node["taints"] = []any{fields{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}}
	}
	return &object{Object: fields{
		"apiVersion": "karpenter.sh/v1", "kind": "NodePool",
		"metadata": fields{"name": name, "labels": fields{managedBy: "eks"}},
		"spec":     fields{"template": fields{"spec": node}},
	}}
}
