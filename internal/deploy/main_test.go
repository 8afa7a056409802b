package deploy

import (
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	// The tests keep little and allocate much, so by default much of their time goes to collecting garbage.
	debug.SetGCPercent(800)
	m.Run()
}
