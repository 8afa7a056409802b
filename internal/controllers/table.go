// Package controllers has the table of well-known controllers. It recognizes one by its image, and says whether a
// version of it supports a Kubernetes minor. Each file in table/ is one api.Controller.
package controllers

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

//go:embed table/*.yaml
var files embed.FS

// Table is a list of controllers, in the order in which they are matched.
type Table []api.Controller

var builtIn = sync.OnceValue(func() (table Table) {
	paths, _ := fs.Glob(files, "table/*.yaml") // The pattern is valid.
	for _, path := range paths {
		data, _ := files.ReadFile(path) // It is embedded.
		var entry api.Controller
		if _, problems := strict.YAML(data, &entry); len(problems) > 0 {
			panic(fmt.Sprintf("%s: %v", path, problems))
		}
		table = append(table, entry)
	}
	return table
})

// NewTable returns a user's validated entries, followed by the built-in ones that have other names.
func NewTable(own []api.Controller) Table {
	table := slices.Clone(own)
	for _, entry := range builtIn() {
		if !slices.ContainsFunc(own, func(c api.Controller) bool { return c.Name == entry.Name }) {
			table = append(table, entry)
		}
	}
	return table
}
