// Package seeded runs property tests with a fixed seed, so that they are repeatable.
package seeded

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check calls rapid.Check with a fixed seed and number of checks. The flags -rapid.seed and -rapid.checks override
// them.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}
