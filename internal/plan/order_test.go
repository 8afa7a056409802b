package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/seeded"
)

func TestItemsAreRemovedBeforeWhatTheyDependOn(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var records []plan.InventoryItem
		for i := range rapid.IntRange(1, 8).Draw(t, "items") {
			record := plan.InventoryItem{Name: fmt.Sprint(i)}
			for _, needed := range rapid.SliceOfN(rapid.IntRange(-1, i-1), 0, 3).Draw(t, "needs") {
				record.DependsOn = append(record.DependsOn, fmt.Sprint(needed))
			}
			records = append(records, record)
		}
		ordered := plan.InRemovalOrder(rapid.Permutation(records).Draw(t, "order"))
		require.ElementsMatch(t, records, ordered)
		for i, record := range ordered {
			for _, gone := range ordered[:i] {
				require.NotContains(t, record.DependsOn, gone.Name)
			}
		}
	})
}
