//go:build !linux

package proc

import "syscall"

// Only Linux has a parent-death signal. Elsewhere children stay in the
// sandbox's process group, so that they end with it.
func childAttributes() *syscall.SysProcAttr { return nil }
