//go:build !linux

package proc

import "syscall"

// childAttributes returns nil, since only Linux has a parent-death signal. Children stay in the sandbox's process
// group, so that they end with it.
func childAttributes() *syscall.SysProcAttr { return nil }
