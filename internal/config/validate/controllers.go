package validate

import (
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkControllers(ps *strict.Problems, controllers []api.Controller) {
	eachUnique(ps, "controllers", controllers, func(c api.Controller) string { return c.Name },
		func(ps *strict.Problems, at string, c api.Controller) {
			required(ps, at+".name", c.Name, dnsLabel, aLabel)
		})
}
