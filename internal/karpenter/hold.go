// Package karpenter makes and reads eksflow's changes to NodePools and EC2NodeClasses: the hold on drift, and the next
// image. Each is recorded on the object in the same write, so that any later run can take it back.
package karpenter

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// The values of plan.HoldAnnotation.
const (
	held = "held"
	// heldWithDefault means that the pool had no list of budgets, so the hold also wrote out the default one.
	heldWithDefault = "held-with-default-budget"
	released        = "released"
)

const (
	poolAPIVersion = "karpenter.sh/v1"
	// maxBudgets is the CRD's limit.
	maxBudgets = 50
)

var budgetsPath = []string{"spec", "disruption", "budgets"}

func holdBudget() any { return map[string]any{"nodes": "0", "reasons": []any{"Drifted"}} }

func defaultBudgets() []any { return []any{map[string]any{"nodes": "10%"}} }

func isHoldBudget(budget any) bool { return reflect.DeepEqual(budget, holdBudget()) }

// budgetsOf returns a copy of a pool's budgets, and whether it has the list.
func budgetsOf(pool *kube.Object) (budgets []any, listed bool) {
	budgets, listed, _ = unstructured.NestedSlice(pool.Object, budgetsPath...) // The CRD has checked the type.
	return budgets, listed
}

// HoldOf returns the state of eksflow's hold on a pool.
func HoldOf(pool *kube.Object) plan.HoldState {
	budgets, _ := budgetsOf(pool)
	switch record := pool.GetAnnotations()[plan.HoldAnnotation]; {
	case record == "" && !kube.HasUnfinishedEdit(pool):
		return plan.NotHeld
	case record == "", record == released:
		return plan.Released
	case slices.ContainsFunc(budgets, isHoldBudget):
		return plan.Held
	}
	return plan.Reverted
}

// WhyUnholdable says why a pool cannot be given the hold's budget. It is empty if it can.
func WhyUnholdable(pool *kube.Object) string {
	switch budgets, _ := budgetsOf(pool); {
	case pool.GetAPIVersion() != poolAPIVersion:
		return "Karpenter before 1.0 has no budget for drift alone"
	case len(budgets) >= maxBudgets && HoldOf(pool) != plan.Held:
		return fmt.Sprintf("it has %d disruption budgets, and Karpenter allows no more", maxBudgets)
	}
	return ""
}

// WithoutHold returns a pool as it would be without eksflow's hold.
func WithoutHold(pool *kube.Object) (*kube.Object, error) {
	pool = pool.DeepCopy()
	return pool, removeHold(pool, "")
}

// Hold adds the budget that lets no drifted node of a pool be replaced. A pool whose owner has that very budget is
// left alone, since the two could not be told apart afterwards.
func Hold(ctx context.Context, client *kube.Client, name string) error {
	return editPool(ctx, client, name, func(pool *kube.Object) error {
		budgets, listed := budgetsOf(pool)
		if slices.ContainsFunc(budgets, isHoldBudget) || WhyUnholdable(pool) != "" {
			return nil
		}
		record := held
		if !listed {
			budgets, record = defaultBudgets(), heldWithDefault
		}
		kube.SetAnnotation(pool, plan.HoldAnnotation, record)
		return unstructured.SetNestedSlice(pool.Object, append(budgets, holdBudget()), budgetsPath...)
	})
}

// Release removes the hold's budget, and records that the pool's nodes are being replaced.
func Release(ctx context.Context, client *kube.Client, name string) error {
	return editPool(ctx, client, name, func(pool *kube.Object) error { return removeHold(pool, released) })
}

// Lift removes the hold's budget and its record.
func Lift(ctx context.Context, client *kube.Client, name string) error {
	return editPool(ctx, client, name, func(pool *kube.Object) error { return removeHold(pool, "") })
}

// removeHold removes the hold's budget, if it is there, and replaces the record, if there is one.
func removeHold(pool *kube.Object, newRecord string) error {
	state, record := HoldOf(pool), pool.GetAnnotations()[plan.HoldAnnotation]
	if record != "" {
		kube.SetAnnotation(pool, plan.HoldAnnotation, newRecord)
	}
	if state != plan.Held {
		return nil
	}
	budgets, _ := budgetsOf(pool)
	i := slices.IndexFunc(budgets, isHoldBudget)
	budgets = slices.Delete(budgets, i, i+1)
	if record == heldWithDefault && reflect.DeepEqual(budgets, defaultBudgets()) {
		unstructured.RemoveNestedField(pool.Object, budgetsPath...)
		return nil
	}
	// An empty list stays, since it means no limit and an absent one means the default.
	return unstructured.SetNestedSlice(pool.Object, budgets, budgetsPath...)
}

func editPool(ctx context.Context, client *kube.Client, name string, edit func(*kube.Object) error) error {
	ref := api.ObjectRef{APIVersion: poolAPIVersion, Kind: "NodePool", Name: name}
	return client.EditKeepingOwners(ctx, ref, budgetsPath, edit)
}
