//go:build !linux

package e2e_test

import "syscall"

func killOnParentExit() *syscall.SysProcAttr { return nil }
