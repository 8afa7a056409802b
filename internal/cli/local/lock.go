package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// tryLock takes a file lock, or returns nil if another process holds it. The lock lasts until every copy of the file
// is closed, including a child's. It calls flock directly because libraries hide the descriptor that a child must
// inherit.
func tryLock(path string, mode int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), mode|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %s: %w; set XDG_STATE_HOME to a folder on a local disk", path, err)
}

func waitForLock(ctx context.Context, path string, mode int) (file *os.File, err error) {
	err = poll(ctx, 3*startTimeout, "another eksflow to release "+path, func() (bool, error) {
		file, err = tryLock(path, mode)
		return file != nil, err
	})
	return file, err
}

// unlock releases a lock explicitly, since a child between fork and exec may still have a copy of the file open.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // Closing releases it too.
	_ = file.Close()
}

// poll calls done until it returns true or an error. On timeout, its error says what it was waiting for.
func poll(ctx context.Context, timeout time.Duration, what string, done func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, true,
		func(context.Context) (bool, error) { return done() })
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("timed out after %s waiting for %s", timeout, what)
	}
	return err
}
