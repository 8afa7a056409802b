package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

func findSelf() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", fmt.Errorf("find eksflow's own program: %w", err)
	}
	return self, nil
}

// findWorker returns the path of eksflow-worker. It prefers the one next to this program, which has the same version.
func findWorker() (string, error) {
	const name = "eksflow-worker"
	self, err := findSelf()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither next to %s nor on PATH.\nInstall both programs from eksflow's source with: "+
		"make install", name, self)
}

func findTemporal() (string, error) {
	path, err := exec.LookPath("temporal")
	if err != nil {
		return "", errors.New("the temporal CLI is not on PATH.\nInstall it with: brew install temporal, " +
			"or see https://docs.temporal.io/cli")
	}
	return path, nil
}
