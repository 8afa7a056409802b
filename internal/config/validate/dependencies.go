package validate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
)

// checkDependencies finds repeated names, unknown dependencies and cycles.
func checkDependencies(ps *strict.Problems, items []spec.AnyItem) {
	byName := map[string]spec.AnyItem{}
	var names []string
	for _, item := range items {
		name := item.Item().Name
		if first, taken := byName[name]; taken {
			ps.Add(item.Path+".name",
				"%q is also the name of %s; dependsOn needs every name to be unique", name, first.Path)
			continue
		}
		byName[name] = item
		names = append(names, name)
	}
	for _, item := range items {
		for i, name := range item.Item().DependsOn {
			at := fmt.Sprintf("%s.dependsOn[%d]", item.Path, i)
			if needed, ok := byName[name]; !ok {
				ps.Add(at, "no manifest, patch or release is named %.60q; %s", name, strict.Suggest(name, names))
			} else if item.Item().BeforeUpgrade && !needed.Item().BeforeUpgrade {
				ps.Add(at,
					"%s goes after an upgrade, and this item before it; set beforeUpgrade on both or on neither", name)
			}
		}
	}

	done := map[string]bool{}
	var visit func(name string, chain []string)
	visit = func(name string, chain []string) {
		item, known := byName[name]
		if !known || done[name] {
			return
		}
		if start := slices.Index(chain, name); start >= 0 {
			ps.Add(item.Path+".dependsOn",
				"forms a cycle: %s -> %s; remove one of these", strings.Join(chain[start:], " -> "), name)
			return
		}
		for _, needed := range item.Item().DependsOn {
			visit(needed, append(chain, name))
		}
		done[name] = true
	}
	for _, name := range names {
		visit(name, nil)
	}
}
