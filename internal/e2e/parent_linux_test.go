package e2e_test

import "syscall"

// diesWithParent keeps a test run that panics or times out from leaving processes behind.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
