package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// tryLock returns nil if somebody else has the lock. It lasts until every copy of the file is
// closed, a child's included, which is why this is flock itself: libraries hide the descriptor.
func tryLock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %s: %w; set XDG_STATE_HOME to a folder on a local disk", path, err)
}

func awaitLock(ctx context.Context, path string, how int) (file *os.File, err error) {
	err = poll(ctx, 3*startPatience, "another eksflow to release "+path, func() (bool, error) {
		file, err = tryLock(path, how)
		return file != nil, err
	})
	return file, err
}

// unlock does not wait for a child that is between fork and exec to close its copy.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // Closing releases it too.
	_ = file.Close()
}

func poll(ctx context.Context, limit time.Duration, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return fmt.Errorf("waited %s for %s", limit, what)
}
