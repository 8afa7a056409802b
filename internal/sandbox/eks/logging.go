package eks

import "slices"

var logTypes = []string{"api", "audit", "authenticator", "controllerManager", "scheduler"}

type logging struct {
	Setups []logSetup `json:"clusterLogging"`
}

type logSetup struct {
	Types   []string `json:"types"`
	Enabled bool     `json:"enabled"`
}

func (l logging) validate() error {
	seen := map[string]bool{}
	for _, setup := range l.Setups {
		for _, kind := range setup.Types {
			if !slices.Contains(logTypes, kind) || seen[kind] {
				return invalidParameter("The log type %q is repeated, or is not one of %v", kind, logTypes)
			}
			seen[kind] = true
		}
	}
	return nil
}

// with returns the configuration after a change, as one enabled and one disabled list. Log types that the change omits
// keep their setting.
func (l logging) with(change logging) (next logging) {
	on := map[string]bool{}
	for _, setup := range slices.Concat(l.Setups, change.Setups) {
		for _, kind := range setup.Types {
			on[kind] = setup.Enabled
		}
	}
	for _, enabled := range []bool{true, false} {
		if types := slices.DeleteFunc(slices.Clone(logTypes), func(kind string) bool {
			return on[kind] != enabled
		}); len(types) > 0 {
			next.Setups = append(next.Setups, logSetup{types, enabled})
		}
	}
	return next
}
