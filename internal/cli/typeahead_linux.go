package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardTypeahead discards the terminal's unread input, including a partial line.
func discardTypeahead(terminal *os.File) {
	// If the terminal is gone, the next read fails.
	_ = unix.IoctlSetInt(int(terminal.Fd()), unix.TCFLSH, unix.TCIFLUSH)
}
