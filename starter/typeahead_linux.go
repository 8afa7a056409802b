package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardTypeahead drops what a terminal holds unread, half a line included.
func discardTypeahead(terminal *os.File) {
	_ = unix.IoctlSetInt(int(terminal.Fd()), unix.TCFLSH, unix.TCIFLUSH) // The next read reports a terminal that is gone.
}
