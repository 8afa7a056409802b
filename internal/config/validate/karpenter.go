package validate

import (
	"slices"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkKarpenter(ps *strict.Problems, o api.UpgradeStrategy) {
	if o.Karpenter != "" && !slices.Contains(o.Karpenter.Values(), o.Karpenter) {
		ps.Add("karpenter", "is %.40q; give hold or free", o.Karpenter)
	}
}
