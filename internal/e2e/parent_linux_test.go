package e2e_test

import "syscall"

// killOnParentExit keeps a test run that panics or times out from leaving processes behind.
func killOnParentExit() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
