//go:build !linux

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardTypeahead drops what a terminal holds unread, half a line included.
func discardTypeahead(terminal *os.File) {
	// The next read reports a terminal that is gone.
	_ = unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCFLUSH, unix.TCIFLUSH)
}
