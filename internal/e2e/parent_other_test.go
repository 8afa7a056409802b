//go:build !linux

package e2e_test

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
