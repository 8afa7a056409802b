package validate

import (
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkApplyInput(ps *strict.Problems, a api.ApplyInput, encrypted bool) {
	inSpec := Cluster(a.Spec)
	checkCallerResolved(&inSpec, a.Spec)
	for _, item := range spec.Items(a.Spec) {
		if m := item.Manifest; m != nil && m.Path != "" && m.Content == "" {
			inSpec.Add(item.Path+".path",
				"names a local file, which only the eksflow command can send; give objects, or url and digest")
		}
		if r := item.Release; r != nil && (r.IsLocal() && r.Content == "" || len(r.ValuesFiles) > 0) {
			inSpec.Add(item.Path,
				"names local files, which only the eksflow command can send; give a repo or an address, and values")
		}
	}
	if !encrypted {
		for _, literal := range LiteralSecrets(a.Spec) {
			ps.Add("spec."+literal.Path, "holds a literal secret. %s%s", RotateAdvice, literal.HarmlessAdvice())
		}
	}
	addUnder(ps, "spec.", inSpec)
	checkStrategy(ps, a.UpgradeStrategy)
	*ps = append(*ps, StrategySecrets("", a.UpgradeStrategy, encrypted)...)
	checkRunOptions(ps, a.RunOptions)
}

func checkImportInput(ps *strict.Problems, i api.ImportInput) {
	checkClusterRef(ps, "cluster.", i.Cluster)
}
