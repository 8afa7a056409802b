//go:build !linux

package local

import (
	"errors"
	"syscall"
)

// namespaceOptions returns nil, since only Linux has network namespaces.
func namespaceOptions() []*syscall.SysProcAttr { return nil }

func bringUpLoopback() error { return errors.ErrUnsupported }

func killOnParentExit() *syscall.SysProcAttr { return nil }
