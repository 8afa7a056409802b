package config_test

import (
	"flag"
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	// Each check of a property writes and loads a file, so make fewer than usual. The command line overrides this.
	if err := flag.Set("rapid.checks", "150"); err != nil {
		panic(err)
	}
	debug.SetGCPercent(400)
	m.Run()
}
