//go:build !linux

package local

import (
	"errors"
	"syscall"
)

// namespaceOptions returns nil, since only Linux has network namespaces.
func privateNetworks() []*syscall.SysProcAttr { return nil }

func raiseLoopback() error { return errors.ErrUnsupported }

func diesWithParent() *syscall.SysProcAttr { return nil }
