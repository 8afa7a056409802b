package proc

import "syscall"

// childAttributes gives the child its own process group, so that Ctrl-C does not reach it before the sandbox, and
// kills it when the sandbox dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
